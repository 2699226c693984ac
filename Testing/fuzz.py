"""Feed damaged input to a reader of ours, under a cap on memory and on time. Usage: fuzz.py READER FOLDER [ROUNDS]

A reader must give a result or an InputError. It prints how often it gave each.
"""

import copy
import io
import json
import random
import resource
import shutil
import signal
import sys
from collections import Counter
from pathlib import Path

from ConformalSegLib import InputError, Model, Prediction, read_cases, read_centiles, read_normal_ranges, read_scan
from ConformalSegLib.basics.files import sha256_of
from ConformalSegLib.inference.worker import REQUEST, SCAN, Server, message_in, post
from ConformalSegLib.io.result_json import result_json

SAVED = Path(__file__).parent / "stored/0.1.0"
MAX_BYTES, MAX_SECONDS_EACH = 3 * 2**30, 60
SPLICES = [*(bytes([each]) for each in b'",;\n\r\0\xff-.9e{[/\\ '), b"1e999", b"../", b"9" * 5000, b"[" * 5000, b"NaN"]
VALUES = [None, True, -1, 0, 0.5, 10**9, 10**400, float("nan"), float("inf"), "", "x", [], [[]], [0], {}, {"a": 1}]


def damaged(content, chance):
    for _ in range(chance.randint(1, 3)):
        place = chance.randrange(len(content) + 1)
        content = content[:place] + chance.choice([b"", *SPLICES]) + content[place + chance.choice((0, 1, 1, 9)) :]
    return content


def reshaped(value, chance):
    """Valid JSON, with one part replaced or left out."""
    if not (isinstance(value, dict | list) and value) or chance.random() < 0.15:
        return chance.choice(VALUES)
    value, key = copy.copy(value), chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if chance.random() < 0.1:
        del value[key]
    else:
        value[key] = reshaped(value[key], chance)
    return value


def case_lists(folder, chance):
    text = b"patient,phase,image,label,split,height_cm,origin,site\np1,ED,a.nii,b.nii,train,170,independent,x\n"
    (folder / "cases.csv").write_bytes(damaged(text + b'"p,2",ES,c.nii,d.nii,test,"180,5",corrected,y\n', chance))
    assert all(case.patient for case in read_cases(folder / "cases.csv").labelled())


def centile_tables(folder, chance):
    (folder / "table.csv").write_bytes(
        damaged(b"weeks,low_ml,high_ml,source\n20+1,100,300.5,A\n30,200,1300,\n", chance)
    )
    normal = read_centiles(folder / "table.csv").at(25)
    assert 0 <= normal.low_ml < normal.high_ml < float("inf")


def normal_tables(folder, chance):
    text = b"measurement,sex,age_from,age_to,low,high,source\nLV_EF,F,18,59,50.5,70,A\nLV_EDV,,60,,,200,\n"
    (folder / "table.csv").write_bytes(damaged(text, chance))
    normal = read_normal_ranges(folder / "table.csv").for_patient("F", 30)
    assert all(low <= high for low, high in normal.limits.values())
    assert json.dumps(normal.to_json(), allow_nan=False)


def model_folders(folder, chance):
    """Half of the rounds get past the checksums: the model is not calibrated, or its calibration is signed anew."""
    model = shutil.copytree(SAVED / "model", folder / "model", dirs_exist_ok=True)
    path = model / chance.choice(["model.json", "calibration.json"])
    content, past_checksums = reshaped(json.loads(path.read_bytes()), chance), chance.random() < 0.5
    if past_checksums and isinstance(content, dict) and "sha256" in content:
        content["sha256"] = sha256_of({key: value for key, value in content.items() if key != "sha256"})
    path.write_bytes(json.dumps(content).encode() if chance.random() < 0.8 else damaged(path.read_bytes(), chance))
    if past_checksums and path.name == "model.json":
        Model.load(model, "cpu", calibrated=False).predict(read_scan(SAVED / "scan.nii.gz"))
    else:
        result = Model.load(model).bounds(Prediction.load(SAVED / "prediction.npz"))
        assert str(result) and json.dumps(result_json(result), allow_nan=False)


def worker_answers(folder, chance):
    message = chance.choice([{"pid": 12}, {"id": "1", "progress": 0.5}, {"id": "1", "error": "No.", "restart": True}])
    line = f"{folder.name} {json.dumps(reshaped(message, chance) if chance.random() < 0.5 else message)}".encode()
    if (message := message_in(damaged(line, chance) if chance.random() < 0.5 else line, folder)) is None:
        raise InputError("ignored")
    assert message.get("pid", 1) > 0 and isinstance(message.get("progress", 0.0), float)
    assert message.keys() & {"pid", "progress", "done", "error"}


def worker_requests(folder, chance):
    """Each gets one last answer, and is then gone."""
    shutil.rmtree(folder / "1", ignore_errors=True)
    post(folder / "1", "predict", Model.load(SAVED / "model", "cpu"), read_scan(SAVED / "scan.nii.gz"))
    path, output = folder / "1" / chance.choice([REQUEST, SCAN]), io.StringIO()
    if path.name == REQUEST and chance.random() < 0.7:
        path.write_text(json.dumps(reshaped(json.loads(path.read_bytes()), chance)))
    else:
        path.write_bytes(damaged(path.read_bytes(), chance))
    Server(folder, output).answer(folder / "1" / REQUEST)
    last = message_in(output.getvalue().splitlines()[-1].encode(), folder)
    assert last["id"] == "1" and not (folder / "1" / REQUEST).exists()
    if "done" not in last:
        raise InputError(last["error"])


READERS = {
    each.__name__: each
    for each in (case_lists, centile_tables, normal_tables, model_folders, worker_answers, worker_requests)
}

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_DATA, (MAX_BYTES, MAX_BYTES))
    outcomes = Counter()
    for seed in range(int(sys.argv[3]) if sys.argv[3:] else 200):
        signal.alarm(MAX_SECONDS_EACH)
        try:
            READERS[sys.argv[1]](Path(sys.argv[2]), random.Random(seed))
            outcomes["read"] += 1
        except InputError:
            outcomes["refused"] += 1
        except Exception as error:
            outcomes[f"seed {seed}: {error!r}"[:200]] += 1
    print(json.dumps(outcomes))
