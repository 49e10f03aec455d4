import subprocess
import sys
from pathlib import Path

import arviz as az
import h5netcdf
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import jaxbayes as jb
from jaxbayes.results import netcdf

SAVED = sorted((Path(__file__).parents[1] / "saved").glob("*.nc"))


@pytest.fixture
def path(fit, tmp_path):
    fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


def test_a_loaded_fit_equals_the_original(fit, path):
    loaded = jb.load(path)
    xr.testing.assert_identical(loaded.idata, fit.idata)
    assert (loaded.model, loaded.run, loaded.timing) == (fit.model, fit.run, fit.timing)
    assert repr(loaded) == repr(fit)
    pd.testing.assert_frame_equal(loaded.summary(), fit.summary())
    assert fit.tables().keys() - loaded.tables().keys() == {"checks"}
    for name, table in loaded.tables().items():
        pd.testing.assert_frame_equal(table, fit.tables()[name])
    loaded.save(path)
    assert az.ess(az.from_netcdf(path), var_names="cluster_effect").cluster_effect.min() >= 399


def test_a_new_process_predicts_the_same(fit, path, survey, tmp_path):
    survey.head(20).to_parquet(tmp_path / "new.parquet")
    script = (
        "import jaxbayes as jb; jb.load('fit.nc').predict('new.parquet', 'q2').to_parquet('out')"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    pd.testing.assert_frame_equal(
        pd.read_parquet(tmp_path / "out"), fit.predict(survey.head(20), "q2")
    )


def test_rows_are_saved_only_when_asked(fit, path, survey):
    with xr.open_datatree(path) as tree:
        assert "data" not in tree["jaxbayes"]
        assert (
            np.mean([repr(value) in tree["jaxbayes"].header for value in survey.q3.dropna()]) < 0.5
        )
    with pytest.raises(jb.InputError, match=r"jb.load\(path, data="):
        jb.load(path).impute(1)
    expected = fit.impute(1)[0]
    pd.testing.assert_frame_equal(jb.load(path, data=survey).impute(1)[0], expected)
    jb.load(path, data=survey.assign(name="private")).save(path, include_data=True)
    pd.testing.assert_frame_equal(jb.load(path).impute(1)[0], expected, check_like=True)


def test_the_fitted_table_is_known_again_from_a_csv_and_no_other_is(path, survey, tmp_path):
    survey.to_csv(tmp_path / "survey.csv", index=False)
    assert len(jb.load(path, data=tmp_path / "survey.csv").data) == len(survey)
    survey.loc[3, "q3"] = 0.123
    with pytest.raises(jb.InputError, match="not the table"):
        jb.load(path, data=survey)


def test_a_full_disk_is_an_error_that_leaves_the_earlier_file(fit, path, full_disk):
    report = path.with_name("report.html")
    report.write_text("earlier")
    before = path.read_bytes()
    for room in (0, 3000, len(before) // 2, len(before) - 1):
        with full_disk(room), pytest.raises(OSError, match=r"Cannot write .*fit.nc: File too"):
            fit.save(path)
    with full_disk(3000), pytest.raises(OSError, match=r"report.html: .* is intact"):
        fit.report(report)
    assert (path.read_bytes(), report.read_text()) == (before, "earlier")
    assert set(path.parent.iterdir()) == {path, report}


def test_saving_and_reporting_spare_files_of_other_kinds(fit, path, survey):
    survey.to_csv(table := path.with_name("survey.csv"))
    before = table.read_bytes(), path.read_bytes()
    for write, target in ((fit.save, table), (fit.report, table), (fit.report, path)):
        with pytest.raises(jb.InputError, match="left as it is"):
            write(target)
    assert (table.read_bytes(), path.read_bytes()) == before
    (folder := path.with_name("folder.nc")).mkdir()
    with pytest.raises(jb.InputError, match="is a folder"):
        fit.save(folder)
    (unnamed := path.with_name("temporary")).touch(0o600)
    mode = unnamed.stat().st_mode
    for _ in range(2):
        fit.save(unnamed)
    assert jb.load(unnamed).run == fit.run and unnamed.stat().st_mode == mode


def zeroed(content, offsets):
    for at in offsets:
        if any(block := content[at : at + 512]):
            yield content[:at] + bytes(len(block)) + content[at + 512 :]


def test_damage_anywhere_is_refused_before_hdf5_reads_it(path, monkeypatch):
    jb.load(SAVED[0]).save(path)
    whole = path.read_bytes()
    size, seal = len(whole), len(whole) - netcdf.SEAL_BYTES
    offsets = [*range(0, size, 61), *range(seal - 512, size, 7)]
    cut = (whole[:end] for end in (0, 5, 30, size // 2, seal - 1, seal + 1, size - 1))
    with monkeypatch.context() as patch:
        patch.setattr(h5py, "File", lambda *_, **__: pytest.fail("HDF5 read a damaged file"))
        for content in (*zeroed(whole, offsets), *cut, whole + b"more"):
            path.write_bytes(content)
            with pytest.raises(jb.InputError, match="is damaged"):
                jb.load(path)
    path.write_bytes(whole[:seal])
    with pytest.raises(jb.InputError, match=r"is damaged.*lacks its checksum"):
        jb.load(path)


def test_a_damaged_fit_without_a_checksum_neither_hangs_nor_gives_a_traceback(tmp_path):
    whole, refused = SAVED[0].read_bytes(), 0
    for content in (*zeroed(whole, range(0, len(whole), 509)), whole[:-1]):
        (tmp_path / "fit.nc").write_bytes(content)
        try:
            assert "onverged" in repr(jb.load(tmp_path / "fit.nc"))
        except jb.InputError as error:
            refused += "is damaged" in str(error)
    assert refused > len(whole) / 509 / 2


def test_other_files_are_refused(fit, path):
    with h5netcdf.File(path, "a") as file:
        file["jaxbayes"].attrs["format"] = 999
    with pytest.raises(jb.InputError, match="Upgrade"):
        jb.load(path)
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(jb.InputError, match="Cannot open"):
        jb.load(path)
    fit.idata.to_netcdf(path, engine="h5netcdf")
    with pytest.raises(jb.InputError, match="not a fit saved by jaxbayes"):
        jb.load(path)


@pytest.mark.parametrize("old", SAVED, ids=lambda path: path.stem)
def test_fits_saved_by_every_release_open_whole(old, tmp_path):
    """These files stand for users' files: add to them, and never write them again."""
    fit = jb.load(old)
    expected = pd.read_csv(old.with_suffix(".csv"), index_col="quantity")
    pd.testing.assert_frame_equal(fit.summary()[expected.columns], expected, atol=1e-5)
    assert jb.load(old, data=fit.data).predict(fit.data.head(3)).notna().all(axis=None)
    fit.report(tmp_path / "report.html")


def test_fits_of_format_1_keep_the_priors_that_they_had():
    regression, survival = (
        jb.load(SAVED[0].with_name(f"format1_{name}.nc"))
        for name in ("binary_regression", "discrete_survival")
    )
    features = len(survival.coords["feature"])
    assert survival.model.inclusion_prior(features) == [1, max(1, features / 10)]
    assert survival.model.penalty_prior == (0.1, 0.1)
    assert "independent normal priors" in regression.methods()
    with pytest.warns(jb.FitWarning) as caught:
        extended = regression.extend(10)
    assert "today's default priors" in str(caught[0].message) and "g-prior" in extended.methods()
