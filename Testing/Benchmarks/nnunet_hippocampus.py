"""Train nnU-Net briefly on hippocampus crops, and let its own predictor write files for others.

For outside.py; it runs in nnU-Net's environment. Arguments: the data, and a work folder.
"""

import json
import os
import shutil
import sys
from pathlib import Path

TRAINED, PREDICTED, STEPS = 40, 120, 250


def main(data, work):
    os.environ |= {f"nnUNet_{name}": str(work / name) for name in ("raw", "preprocessed", "results")}
    os.environ |= {"nnUNet_n_proc_DA": "1", "nnUNet_compile": "0"}
    import torch
    from nnunetv2.experiment_planning.plan_and_preprocess_api import extract_fingerprints, plan_experiments, preprocess
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.run.run_training import get_trainer_from_args

    raw, images = work / "raw/Dataset004_Hippocampus", sorted((data / "imagesTr").glob("h*.nii.gz"))
    for folder in ("imagesTr", "labelsTr"):
        (raw / folder).mkdir(parents=True)
    for image in images[:TRAINED]:
        shutil.copy(image, raw / "imagesTr" / image.name.replace(".nii", "_0000.nii"))
        shutil.copy(data / "labelsTr" / image.name, raw / "labelsTr")
    labels = {"background": 0, "Anterior": 1, "Posterior": 2}
    about = {"channel_names": {"0": "MRI"}, "labels": labels, "numTraining": TRAINED, "file_ending": ".nii.gz"}
    (raw / "dataset.json").write_text(json.dumps(about))
    extract_fingerprints([4], num_processes=1)
    plan_experiments([4])
    preprocess([4], configurations=("2d",), num_processes=(1,))

    os.environ |= {"nnUNet_n_proc_DA": "0"}  # augment in this process
    trainer = get_trainer_from_args("4", "2d", "all", device=torch.device("cpu"))
    trainer.configuration_manager.configuration["batch_size"] = 16
    trainer.num_epochs, trainer.num_iterations_per_epoch, trainer.num_val_iterations_per_epoch = 5, STEPS // 5, 1
    trainer.run_training()

    predictor = nnUNetPredictor(use_mirroring=False, device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(trainer.output_folder_base, ("all",))
    unseen = images[-PREDICTED:]
    (work / "predicted").mkdir()
    targets = [str(work / "predicted" / image.name.removesuffix(".nii.gz")) for image in unseen]
    predictor.predict_from_files_sequential([[str(image)] for image in unseen], targets, save_probabilities=True)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
