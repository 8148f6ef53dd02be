import pytest
from hypothesis import given, strategies

from ravel import RavelError
from ravel.training.output_folder import flattened
from ravel.training.recipe import Recipe, load_recipe


def test_paper_is_appendix_b_and_so_are_the_defaults():
    paper = load_recipe("paper")
    assert (paper.lora.rank, paper.lora.alpha, paper.sft.learning_rate) == (128, 256, 1e-5)
    assert paper.pool.states // (paper.grpo.batch_size * paper.grpo.accumulation) == 1500
    roles = {role: getattr(paper, role) for role in ("retriever", "witness", "questioner")}
    assert Recipe(**roles, stages=paper.stages) == paper


def test_a_recipe_extends_another_and_its_paths_start_from_its_folder(tmp_path):
    (tmp_path / "base").mkdir()
    (tmp_path / "base/a.toml").write_text('extends = "paper"\ndataset = "data"\ngrpo.beta = 0')
    (path := tmp_path / "b.toml").write_bytes(
        b'\xef\xbb\xbfExtends = "base/a.toml"\r\n\r\n[GRPO]\r\ntop-p = 0.9\r\n'
        b'[witness]\r\nname = "extractive"\r\n'
    )
    recipe = load_recipe(path)
    assert (recipe.grpo.beta, recipe.grpo.top_p, recipe.grpo.group) == (0, 0.9, 8)
    assert recipe.dataset == tmp_path / "base/data"
    assert recipe.witness.model_extra == {}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('extends = "cpu"\n[grpo]\nbetta = 1', "grpo.betta"),
        ('extends = "cpu"\n[grpo]\nbeta = nan', "grpo.beta"),
        ('extends = "cpu"\n[grpo]\ngroup = 1', "grpo.group"),
        ('extends = "cpu"\nstages = ["rl"]', "stages"),
        ('extends = "cpu"\nseed = 1\nSeed = 2', "twice"),
        ('extends = "mine.toml"', "extends itself"),
        ('extends = "gpu"', "one of adapt, cpu, distil"),
        ("seed = ", "mine.toml"),
        ("", "retriever"),
        pytest.param("a = " + "[" * 5000, "nested", id="nested"),
        pytest.param("#" * 200_000, "at most", id="large"),
    ],
)
def test_a_bad_recipe_names_the_cause(tmp_path, text, cause):
    (path := tmp_path / "mine.toml").write_text(text)
    with pytest.raises(RavelError, match=cause):
        load_recipe(path)


@given(
    strategies.sampled_from([*flattened(load_recipe("cpu")), "grpo", "seed.x", "witness", ""]),
    strategies.text("01.-e truesft,", max_size=5),
)
def test_any_change_is_taken_or_refused_clearly(key, value):
    before = flattened(load_recipe("cpu"))
    try:
        after = flattened(load_recipe("cpu").but({key: value}))
    except RavelError as error:
        assert key.partition(".")[0] in str(error)
    else:
        assert {name for name in after if after[name] != before.get(name)} <= {key}


def test_a_new_witness_keeps_its_options_in_whatever_order_they_are_set():
    changed = load_recipe("cpu").but({"witness.url": "http://127.0.0.1:1", "witness.name": "llm"})
    assert changed.witness.model_dump() == {"name": "llm", "url": "http://127.0.0.1:1"}
