// Turns clicks on the page into the options that make `petseg segment` correct this case.
const bar = document.getElementById("correction");
const command = bar.querySelector("code");
const clicks = [];

function show() {
  bar.hidden = clicks.length === 0;
  command.textContent = [bar.dataset.case, ...clicks].join(" ");
}

function add(click) {
  if (!clicks.includes(click)) clicks.push(click);
  show();
}

function clickAt(image, event) {
  const { shape, first, steps, rays } = JSON.parse(image.dataset.picker);
  const box = image.getBoundingClientRect();
  const pixel = (share, count) => Math.max(0, Math.min(Math.floor(share * count), count - 1));
  const row = pixel((event.clientY - box.top) / box.height, shape[0]);
  const column = pixel((event.clientX - box.left) / box.width, shape[1]);
  // A ray is two bytes, low first: twice its depth, plus one if it meets the mask.
  const bytes = atob(rays), at = 2 * (row * shape[1] + column);
  const ray = bytes.charCodeAt(at) + 256 * bytes.charCodeAt(at + 1);
  const voxel = first.map((start, i) => start + row * steps[0][i] + (ray >> 1) * steps[1][i] + column * steps[2][i]);
  return `${ray & 1 ? "--remove" : "--add"} ${voxel}`;
}

for (const image of document.querySelectorAll("[data-picker]")) image.onclick = (event) => add(clickAt(image, event));
for (const button of document.querySelectorAll("[data-voxel]")) button.onclick = () => add(`--remove ${button.dataset.voxel}`);
document.getElementById("copy").onclick = () => navigator.clipboard.writeText(command.textContent);
document.getElementById("undo").onclick = () => { clicks.pop(); show(); };
