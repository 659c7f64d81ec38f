"""Trains a tiny nnU-Net on simulated PET/CT, and runs `nnUNetv2_predict` as the node's segmenter.

The node's TMTV should be the volume that nnU-Net gives when it is run directly on the same scan.
The model is far too small to be accurate. nnU-Net needs an environment of its own:

    python -m venv nnunet && nnunet/bin/pip install nnunetv2
    python -m benchmarks.nnunet_segmenter TESTDATA nnunet/bin WORK_FOLDER
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import typer

from dicom_node.demo.writer import to_dicom
from inference.case import CT, PET, Case, PetFacts
from inference.imaging.nifti import read_nifti, write_nifti
from tests.support.painting.anatomy import Split
from tests.support.painting.patients import PaintedPatients

DATASET = "Dataset901_Painted"
VOXEL_MM = 8.0
TRAINING_SCANS, TEST_SCANS = 20, 2
PATCH_VOXELS = 32
FEATURES = [8, 16, 32]
# nnU-Net's own trainer, for 400 steps in place of 250,000
TRAINING = """
import torch
from nnunetv2.run.run_training import get_trainer_from_args
trainer = get_trainer_from_args("901", "3d_fullres", 0, device=torch.device("cpu"))
trainer.num_epochs, trainer.num_iterations_per_epoch = 4, 100
trainer.num_val_iterations_per_epoch = 5
trainer.run_training()
"""


def main(testdata: Path, programs: Path, work: Path, seed: int = 0) -> None:
    """Train the model in `work`, unless it is already there, and analyse some test patients."""
    programs, work = programs.absolute(), work.absolute()
    folders = {f"nnUNet_{name}": str(work / name) for name in ("raw", "preprocessed", "results")}
    if not any((work / "results").glob("**/checkpoint_final.pth")):
        write_dataset(PaintedPatients(testdata, Split.FITTING, seed), work / "raw" / DATASET)
        train(programs, work, folders)
    config = write_config(programs, work)
    patients = PaintedPatients(testdata, Split.TEST, seed)
    for number in range(TEST_SCANS):
        scan = patients.scan(number, voxel_mm=VOXEL_MM)
        facts = PetFacts(weight_kg=75, dose_mbq=250, uptake_min=60)
        case = Case("fdg", {PET: scan.pet, CT: scan.ct}, tracer="fdg", pet=facts)
        report = analyze(case, number, config, work / f"patient-{number}")
        direct_ml = predict_directly(case, programs, folders, work / f"direct-{number}")
        print(report["provenance"][0])
        print(
            f"TMTV {report['measurements']['tmtv_ml']:.1f} mL by the node, {direct_ml:.1f} mL by "
            f"nnU-Net alone; truly {scan.true_lesions().volume_ml:.1f} mL"
        )


def write_dataset(patients: PaintedPatients, folder: Path) -> None:
    """Write scans and their true lesions in nnU-Net's layout, with the CT as the first channel."""
    for name in ("imagesTr", "labelsTr"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    for number in range(TRAINING_SCANS):
        scan = patients.scan(number, voxel_mm=VOXEL_MM)
        write_nifti(scan.ct, folder / "imagesTr" / f"scan{number}_0000.nii.gz")
        write_nifti(scan.pet, folder / "imagesTr" / f"scan{number}_0001.nii.gz")
        lesions = scan.true_lesions().mask().on(scan.pet.grid)
        write_nifti(lesions, folder / "labelsTr" / f"scan{number}.nii.gz")
    description = {
        "channel_names": {"0": "CT", "1": "PET"},
        "labels": {"background": 0, "lesion": 1},
        "numTraining": TRAINING_SCANS,
        "file_ending": ".nii.gz",
    }
    (folder / "dataset.json").write_text(json.dumps(description))


def train(programs: Path, work: Path, folders: dict[str, str]) -> None:
    """Let nnU-Net plan a network, shrink it to what a CPU can train, and train it briefly."""
    environment = os.environ | folders | {"nnUNet_n_proc_DA": "1", "nnUNet_def_n_proc": "1"}

    def run(program: str, *arguments: str) -> None:
        subprocess.run([programs / program, *arguments], env=environment, check=True)

    run("nnUNetv2_plan_and_preprocess", "-d", "901", "-c", "3d_fullres", "-np", "1", "-npfp", "1")
    path = work / "preprocessed" / DATASET / "nnUNetPlans.json"
    plans = json.loads(path.read_text())
    configuration, stages = plans["configurations"]["3d_fullres"], len(FEATURES)
    configuration |= {"patch_size": [PATCH_VOXELS] * 3, "batch_size": 2}
    configuration["architecture"]["arch_kwargs"] |= {
        "n_stages": stages,
        "features_per_stage": FEATURES,
        "kernel_sizes": [[3, 3, 3]] * stages,
        "strides": [[1, 1, 1]] + [[2, 2, 2]] * (stages - 1),
        "n_conv_per_stage": [2] * stages,
        "n_conv_per_stage_decoder": [1] * (stages - 1),
    }
    path.write_text(json.dumps(plans))
    environment["nnUNet_n_proc_DA"] = "0"  # Augments in the training process itself.
    run("python", "-c", TRAINING)


def predict_command(programs: Path, source: str, target: str) -> list[str]:
    """Return the command that segments the scans in one folder, and writes to another."""
    command = [str(programs / "nnUNetv2_predict"), "-i", source, "-o", target, "-d", "901"]
    command += ["-c", "3d_fullres", "-f", "0", "-device", "cpu"]
    return [*command, "--disable_tta", "-npp", "0", "-nps", "0"]


def predict_directly(case: Case, programs: Path, folders: dict[str, str], folder: Path) -> float:
    """Return the volume in mL that nnU-Net marks in a case, without the node."""
    (folder / "in").mkdir(parents=True, exist_ok=True)
    for channel, name in enumerate((CT, PET)):
        write_nifti(case.volumes[name], folder / "in" / f"scan_000{channel}.nii.gz")
    command = predict_command(programs, str(folder / "in"), str(folder))
    subprocess.run(command, env=os.environ | folders, check=True, capture_output=True)
    mask = read_nifti(folder / "scan.nii.gz")
    return float(mask.array.sum()) * mask.grid.voxel_ml


def write_config(programs: Path, work: Path) -> Path:
    """Write a configuration with the manual's settings for an nnU-Net, and return its path."""
    command = predict_command(programs, "{ct_pet_folder}", "{output_folder}")
    path = work / "config.toml"
    path.write_text(
        "[pipelines.lymphoma]\n"
        f"segmenter = {json.dumps(command)}\n"
        'segmenter_name = "nnU-Net"\n'
        f'segmenter_version = "{DATASET}"\n'
        f"segmenter_environment = {{ nnUNet_results = {json.dumps(str(work / 'results'))} }}\n"
    )
    return path


def analyze(case: Case, seed: int, config: Path, folder: Path) -> dict:
    """Write a case as DICOM files, run `dicom-node analyze` on them, and return its report."""
    (folder / "study").mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(to_dicom(case, seed)):
        dataset.save_as(folder / "study" / f"{number}.dcm", enforce_file_format=True)
    arguments = ["analyze", str(folder / "study"), "--out", str(folder), "--config", str(config)]
    subprocess.run(
        [sys.executable, "-m", "dicom_node", *arguments], check=True, capture_output=True
    )
    return json.loads((folder / "findings.json").read_text())[0]


if __name__ == "__main__":
    typer.run(main)
