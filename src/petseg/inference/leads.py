"""The lead: by how many logits a lesion beats its closest rival."""

from petseg.inference.device import Device, DeviceArray
from petseg.models.card import Card


def leads(margins: DeviceArray, card: Card, device: Device) -> DeviceArray:
    """One for each head."""
    library = device.library
    least = library.stack([library.amin(margins[head], 0) for head in card.margins_by_head])
    return least if card.averaging == "logits" else 2 * library.arctanh(least.clip(-1 + 1e-7, 1 - 1e-7))


def with_squares(margins: DeviceArray, card: Card, device: Device) -> DeviceArray:
    """The margins, and then each head's squared lead, whose mean tells how far passes differ."""
    return device.library.concatenate([margins, leads(margins, card, device) ** 2])
