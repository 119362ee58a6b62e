import pytest

from rankshift.config.params import load_params
from rankshift.errors import Faults, InputError

BASE = """\
datasets:
  d: {format: folders, path: data}
sources:
  s: {dataset: d}
targets:
  t: {source: s}
models:
  m: {backbone: resnet18}
"""


@pytest.fixture
def load(tmp_path):
    def load(extra="", encoding="utf-8", base=BASE):
        (tmp_path / "params.yaml").write_bytes((base + extra).encode(encoding))
        faults = Faults()
        params = load_params(tmp_path, faults)
        faults.raise_any()
        return params.settings

    return load


def test_yaml_is_read_as_people_mean_it(load):
    settings = load(
        "recipes: {r: {lr: 1e-5}}\nlabel_spaces: {x: {classes: [no, yes, 007, 1.50, NA]}}"
    )
    assert settings.recipes["r"].lr == 0.00001
    assert list(settings.label_spaces["x"].classes) == ["no", "yes", "007", "1.50", "NA"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_windows_encodings_change_nothing(load, encoding):
    extra = "study: {title: Hôpital}\r\n"
    assert load(extra, encoding, BASE.replace("\n", "\r\n")) == load(extra)


def test_recipes_inherit_and_the_override_wins(load):
    settings = load(
        "recipes: {a: {lr: 0.1, epochs: 7}, b: {base: a, lr: 0.2}, c: {base: b}}\n"
        "override: {models: {recipe: c, size: 64}, recipes: {batch_size: 4}}"
    )
    recipe = settings.recipes["c"]
    assert (recipe.lr, recipe.epochs, recipe.batch_size) == (0.2, 7, 4)
    assert settings.models["m"].size == 64


BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]\n" for n in range(1, 12)
)


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        ("seeds: [0]\nseeds: [1]", "line 10: the key 'seeds' is repeated"),
        ("sedes: [0]", "line 9: sedes: unknown key\n  Did you mean 'seeds'"),
        ("recipes:\n  r:\n    epoch: 3", "line 11: recipes.r.epoch: unknown key\n.*'epochs'"),
        ("cluster: {slurm: {queu: a}}", "Did you mean 'queue'"),
        ("tuning: {space: {lr: {low: 1, hihg: 2}}}", "tuning.space.lr"),
        ("tuning: {space: {rate: {low: 1, high: 2}}}", "rate"),
        ("recipes: {r: {lr: fast}}", "recipes.r.lr: found 'fast'"),
        ("recipes: {r: {epochs: 0}}", "greater than 0"),
        ("recipes: {'a b': {}}", "'a b' can't be a name"),
        ("recipes: {a: {base: b}, b: {base: a}}", "based on each other"),
        ("recipes: {a: {}, b: {}}", "Set `recipe` to one of: a, b"),
        ("seeds: [1, 1]", "listed twice"),
        ("heads: {M: {encoder: m, kind: gru}}", "named twice"),
        ("analysis: {spaces: [shared9]}", "Did you mean 'shared8'"),
        ("format: 2", "format version 2.*\n  Upgrade"),
        ("study:\n\ttitle: x", "line 10: not valid YAML"),
        ("study: {title: x\nseeds: [1]", "the '{' on line 9 is closed"),
        ("seeds: [1\nstudy: {title: x}", r"the '\[' on line 9 is closed"),
        ("study:\n  title: 'x\nseeds: [1]", "the quote on line 10 is closed"),
        ("seeds:\xa0[1]", "line 9: a no-break space"),
        ("study: !!python/object/apply:print [x]", "is not read"),
        ("loop: &loop [*loop]", "aliases expanded"),
        (BOMB, "aliases expanded"),
    ],
)
def test_a_fault_names_its_place_and_its_fix(load, extra, message):
    with pytest.raises(InputError, match=message) as caught:
        load(extra)
    assert str(caught.value).startswith("params.yaml")
