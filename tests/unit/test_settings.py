import pytest

from nids_lib.errors import InputError
from nids_lib.fingerprint import fingerprint
from nids_lib.settings import Settings, load_settings, setting_fields


def load(tmp_path, content):
    (tmp_path / "mine.yaml").write_bytes(content.encode())
    return load_settings(tmp_path / "mine.yaml")


def test_the_shipped_files():
    assert load_settings("default") == Settings()
    paper = load_settings("paper")
    assert (paper.caps.benign, paper.caps.attack, paper.seeds) == (80_000, 40_000, 5)


def test_every_setting_is_described():
    assert [name for name, field in setting_fields().items() if not field.description] == []


def test_files_as_people_type_them(tmp_path):
    settings = load(tmp_path, "\ufeff# mine\r\ntraining:\r\n  learning_rate: 1e-2\r\n")
    assert settings.training.learning_rate == 0.01
    assert load(tmp_path, "") == Settings()


def test_an_override_leaves_the_rest_of_its_section():
    caps = load_settings("paper", {"caps.benign": 500}).caps
    assert (caps.benign, caps.attack) == (500, 40_000)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("seed: 2", "seed: no such setting; did you mean seeds"),
        ("caps: {bening: 200}", "did you mean caps.benign"),
        ("alpha: 1.5", "alpha: Input should be less than 1"),
        ("alpha: .nan", "alpha"),
        ("seeds: yes", "seeds: should be a number"),
        ("seeds: 1\nseeds: 2", "seeds is set twice"),
        ("caps: {attack: 50}", "caps must be at least min_flows"),
        ("corrected: {source: a}", "needs both"),
        ("seeds: [1", "not valid YAML"),
        ("seeds = 1", "name: value"),
    ],
)
def test_a_mistake_is_named(tmp_path, content, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, content)


def test_overriding_one_setting_keeps_the_rest_of_its_group():
    usual = load_settings().alarm.side
    assert load_settings(overrides={"alarm.side.seeds": 4}).alarm.side.draws == usual.draws == 80
    caps = load_settings("paper", {"caps": {"benign": 500}}).caps
    assert (caps.benign, caps.attack) == (500, 40_000)


@pytest.mark.parametrize("params", ["default", "paper", "test"])
def test_a_notebook_in_jupyterlab_gets_the_cache_keys_of_the_report(params):
    in_lab = load_settings(params)
    in_report = load_settings(overrides=in_lab.model_dump(mode="json"))
    assert fingerprint(in_lab) == fingerprint(in_report)
    assert fingerprint(in_lab) != fingerprint(load_settings(params, {"training.mlp_epochs": 2}))


def test_a_simulated_run_does_less_only_where_nothing_is_set():
    lighter = load_settings("paper", {"adaptation.updates": 300}, simulated=True)
    assert (lighter.seeds, lighter.adaptation.updates) == (5, 300)
    assert lighter.training.hgb_iterations < load_settings("paper").training.hgb_iterations
    assert lighter.training.batch_size == 1024
