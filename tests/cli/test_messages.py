"""What the commands say, and on which stream."""

import subprocess
import sys

import pytest
from affine import Affine
from click.testing import CliRunner

import orthoseg
from orthoseg.cli.main import main
from tests.id_fields import id_field, spread, to_colours, write_raster
from tests.labelled_fields import GreenDiscs, ground_box, save_layer, write_orchard
from tests.trial_surveys import write_plots

PLUG_IN = ("--model", "tests.id_fields:Perfect")


def invoke(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments])


@pytest.fixture
def coarse(tmp_path):
    pixels = to_colours(id_field(0, (300, 300), spread(0, 10, 20, 40)))
    metre = Affine(1, 0, 500_000, 0, -1, 5_000_000)
    return write_raster(tmp_path / "coarse.tif", pixels, transform=metre)


@pytest.mark.parametrize("command", [["run"], ["run", "--preview"], ["inspect"]])
def test_warnings_go_to_standard_error(command, coarse, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    said = invoke(*command, coarse, *PLUG_IN)
    assert said.exit_code == 0
    assert "Warning: The mosaic's pixels are 1 m wide" in said.stderr
    assert said.stdout and "Warning" not in said.stdout


def test_the_warnings_of_plots_go_there_too(tmp_path):
    (book := tmp_path / "book.csv").write_text("plot,variety\n1,a\n7,b\n", encoding="utf-8")
    corners = [word for x in (0, 9) for y in (0, 9) for word in ("--corner", 5e5 + x, 5e6 + y)]
    grid = ("--rows", 1, "--columns", 2, "--crs", "EPSG:32633", "-o", tmp_path / "plots.gpkg")
    said = invoke("plots", *corners, *grid, "--field-book", book)
    assert "Warning" in said.stderr
    assert said.stdout.startswith("Wrote 2 plots")


def test_spacing_is_asked_for_only_where_there_is_no_emergence(tmp_path):
    write_orchard(tmp_path / "orchard.tif")
    survey = orthoseg.run(tmp_path / "orchard.tif", tmp_path / "survey", model=GreenDiscs()).folder
    assert "give --spacing" in invoke("analyze", survey).stdout
    plots = write_plots(tmp_path / "plots.gpkg", sown=[12, 12])
    said = invoke("analyze", survey, "--plots", plots).stdout
    assert "Emergence" in said
    assert "give --spacing" not in said


def test_options_are_named_as_they_are_typed(coarse, tmp_path):
    invoke("run", coarse, *PLUG_IN, "-o", tmp_path / "survey", "--format", "csv")
    assert "in force are: format." in invoke("analyze", tmp_path / "survey", "--forget", "x").stderr
    (settings := tmp_path / "settings.toml").write_text('fromat = "csv"', encoding="utf-8")
    assert "Did you mean format?" in invoke("run", coarse, "--config", settings).stderr


def test_a_mistyped_or_missing_command_gets_a_hint():
    assert "Did you mean analyze?" in invoke("analyse", "survey").stderr
    assert "orthoseg run field.tif" in invoke("field.tif").stderr
    assert "No such command" in invoke("xyz").stderr


def test_no_command_is_cut_short_in_the_list():
    assert "..." not in invoke("--help").stdout.partition("Commands:")[2]


@pytest.mark.parametrize("command", ["run", "batch"])
def test_missing_dask_is_said_once_and_before_any_work(command, coarse, tmp_path):
    code = "import sys; sys.modules['distributed'] = None; import orthoseg.cli.main as m; m.main()"
    source = coarse if command == "run" else tmp_path
    line = [sys.executable, "-c", code, command, source, "-o", tmp_path / "out", "--workers", "2"]
    said = subprocess.run(line, capture_output=True, text=True)
    [error] = said.stderr.splitlines()
    assert 'pip install ".[cluster]"' in error
    assert not (tmp_path / "out").exists()


def test_scores_of_several_classes_say_which_ignore_class(tmp_path):
    write_orchard(mosaic := tmp_path / "orchard.tif")
    boxes = [ground_box(x, 40, x + 30, 70) for x in (40, 120)]
    truth = save_layer(tmp_path / "truth.gpkg", boxes, species=["crop", "weed"])
    swapped = save_layer(tmp_path / "swapped.gpkg", boxes, species=["weed", "crop"])
    scored = ("evaluate", "--data", mosaic, truth, "--predictions", swapped, "-o", tmp_path / "out")
    assert "ignore class" in invoke(*scored).stdout
    assert "ignore class" not in invoke(*scored, "--class-column", "none").stdout
