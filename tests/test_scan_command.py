"""petnorm-scan: wrong calls, reruns, and its pages."""

import os
import shutil
import subprocess
import sys

import nibabel as nib
import pytest
from helpers import only, read_tsv, run

from petnorm_workflows.cli.scan import main


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("other/TRC-av45.nii", "would both be written"),
        ("--method mri", "--t1"),
        ("--method template", "--template"),
        ("--method pca --tracer FDG", "FDG is a metabolism tracer"),
        ("--atlas nothing.nii", "No such file"),
        ("--window 70 50", "must end after"),
        ("--scanner-fwhm 8 --target-fwhm 6", "no more than"),
        ("--output-spaces MNI", "not an output space"),
        ("--orientation LRS", "one each"),
        ("--centiloid-equation FDG 1 2", "not a known amyloid tracer"),
        ("--centiloid-equation PiB a b", "two numbers"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(arguments, cause, amyloid_file, tmp_path, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["-o", str(tmp_path / "out"), str(amyloid_file), *arguments.split()])
    assert cause in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_an_unwritable_folder(amyloid_file):
    done = run("petnorm-scan", amyloid_file, "-o", amyloid_file / "out", status=2)
    assert done.stderr.count("\n") == 1
    assert "cannot write to" in done.stderr


def test_a_change_never_gets_an_old_result(amyloid_file, amyloid_result, tmp_path):
    scan, out = tmp_path / "<b>&scan.nii", tmp_path / "out"
    nib.load(amyloid_file).to_filename(scan)

    def process(*options, status=0):
        run("petnorm-scan", scan, "-o", out, *options, status=status)
        return read_tsv(out / "summary.tsv")[0], only(out, "*_record.json").stat().st_ino

    first, stamp = process()
    assert float(first["centiloid_cortex"]) == pytest.approx(amyloid_result.suvr(), rel=1e-4)
    assert all("<b>" not in page.read_text() for page in out.glob("*.html"))
    assert process() == (first, stamp)

    only(out, "*Suvr_pet.nii.gz").unlink()
    scan.with_suffix(".json").write_text('{"TracerName": "PiB"}')
    assert process()[0]["tracer"] == "PiB"
    assert only(out, "*Suvr_pet.nii.gz")

    before = scan.stat()
    scan.write_bytes(scan.read_bytes()[:352].ljust(before.st_size, b"\0"))
    os.utime(scan, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert process(status=1)[0]["qc"] == "error"
    assert not list(out.glob("*_suvr.tsv"))


def test_a_mistyped_path_deletes_nothing(amyloid_file, tmp_path):
    run("petnorm-scan", shutil.copy(amyloid_file, tmp_path), "-o", tmp_path / "out", "--no-report")
    run("petnorm-scan", tmp_path / "typo" / amyloid_file.name, "-o", tmp_path / "out", status=1)
    assert read_tsv(tmp_path / "out" / "summary.tsv")[0]["qc"] == "pass"


def test_the_report_says_what_the_centiloid_rests_on(amyloid_result):
    page = amyloid_result.files["desc-atlas_report.html"]
    assert page.index("Passed quality control") < page.index(
        f"Centiloid {amyloid_result.centiloid:.1f}"
    )
    for words in ("Navitsky 2018", "not calibrated for this method", "not a medical device"):
        assert words in page


def test_help_and_the_direct_route_load_only_what_they_need(amyloid_file):
    script = (
        "import sys, petnorm_workflows.cli.scan, petnorm_workflows.cli.bids_app as app\n"
        "app.build_parser().format_help()\n"
        "assert 'numpy' not in sys.modules\n"
        "import petnorm_workflows; petnorm_workflows.normalize(sys.argv[1])\n"
        "assert not {'nipype', 'bids', 'matplotlib', 'pandas'} & set(sys.modules)\n"
    )
    assert subprocess.run([sys.executable, "-c", script, amyloid_file]).returncode == 0


def test_a_read_only_home_still_works(amyloid_file, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(amyloid_file / "no folder can be made here"))
    done = run("petnorm-scan", amyloid_file, "-o", tmp_path, "--no-report", "--tracer", "PiB")
    assert "compiles" in done.stdout
    assert "name says florbetapir" in done.stdout
