"""nnU-Net as it comes (2D, one fold), for speed.py. It runs in nnU-Net's own environment.

Arguments: the plans, a folder for the model, a scan and a device. For each line on standard input
it predicts the scan once, and prints the seconds. The weights are random, which costs the same.
"""

import contextlib
import json
import shutil
import sys
import time
from pathlib import Path

DATASET = {
    "channel_names": {"0": "cineMRI"},
    "labels": {"background": 0, "RV": 1, "MLV": 2, "LVC": 3},
    "file_ending": ".nii.gz",
    "numTraining": 200,
}


def main(plans, folder, scan, device):
    import torch
    from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans

    layout = json.loads(plans.read_text())["configurations"]["2d"]["architecture"]
    network = get_network_from_plans(
        layout["network_class_name"], layout["arch_kwargs"], layout["_kw_requires_import"], 1, 4, deep_supervision=False
    )
    checkpoint = {
        "network_weights": network.state_dict(),
        "trainer_name": "nnUNetTrainer",
        "init_args": {"configuration": "2d"},
        "inference_allowed_mirroring_axes": (0, 1),
    }
    (folder / "fold_0").mkdir(parents=True, exist_ok=True)
    torch.save(checkpoint, folder / "fold_0/checkpoint_final.pth")
    shutil.copy(plans, folder / "plans.json")
    (folder / "dataset.json").write_text(json.dumps(DATASET))

    predictor = nnUNetPredictor(device=torch.device(device), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(str(folder), (0,))
    voxels, properties = SimpleITKIO().read_images([str(scan)])
    for _ in sys.stdin:
        start = time.perf_counter()
        predictor.predict_single_npy_array(voxels, properties)
        print(time.perf_counter() - start, file=sys.__stdout__, flush=True)


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        main(*map(Path, sys.argv[1:4]), sys.argv[4])
