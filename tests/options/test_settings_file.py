import pytest

from orthoseg import OrthosegError
from orthoseg.options.settings_file import presets
from orthoseg.options.surveys import RunOptions


def gather(tmp_path, text, **given):
    (tmp_path / "field.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return RunOptions.gather(given | {"config": tmp_path / "field.toml"})


def test_what_is_given_wins_even_where_it_is_the_default(tmp_path):
    text = 'tile-size = 512\nhalo = 32\nplant_size = "4m"\nin-rows = true\nplots = "p.gpkg"\n'
    run = gather(tmp_path, text, tile_size=1024, resolution="native", in_rows=False, halo=None)
    assert (run.tile_size, run.halo, run.resolution, run.plant_size) == (1024, 32, "native", None)
    assert (run.in_rows, run.plots) == (False, tmp_path / "p.gpkg")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('model = "os:getcwd"', "only from --model"),
        ('scheduler = "anywhere"', "--scheduler"),
        ('plantsize = "4m"', "Did you mean plant-size"),
        ("plant-size = 30", "unit"),
        ("plant-size = 30cm", "not valid TOML"),
        ("[run]\nhalo = 3", r"section \[run\]"),
        ("halo = 600", "half a tile"),
        ('tile-size = "big"', "512 or 1024"),
        ('resolution = "1cm"\nplant-size = "1m"', "only one"),
    ],
)
def test_bad_settings_are_explained(tmp_path, text, message):
    with pytest.raises(OrthosegError, match=message):
        gather(tmp_path, text)


@pytest.mark.parametrize("name", ["mine", "studies"])
def test_a_model_folder_is_found_beside_the_file(tmp_path, name):
    """The bundled models lie beside a folder of studies, which is no model."""
    (tmp_path / name).mkdir()
    assert gather(tmp_path, f'model = "{name}"').model == tmp_path / name
    assert gather(tmp_path, 'model = "greenness"').model == "greenness"


def test_presets_load_by_name():
    assert {"breeding-trial", "orchard", "stand-count", "wild-survey"} < set(presets())
    names = [None, *presets()]
    assert len({RunOptions.gather({"config": n}).changed(config=None) for n in names}) == len(names)
    with pytest.raises(OrthosegError, match="orchard"):
        RunOptions.gather({"config": "vineyard"})
