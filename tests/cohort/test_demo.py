import re


def test_the_demo_finds_the_phantoms_lesions_and_can_be_run_again(petseg_command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    outcome = petseg_command("demo")
    assert (outcome.code, outcome.err) == (0, "")
    assert float(re.search(r"DSC ([\d.]+),", outcome.out)[1]) > 0.6
    report = tmp_path / "petseg-demo/phantom/report.html"
    assert report.is_file()
    assert report.as_uri() in outcome.out
    assert petseg_command("demo") == outcome
