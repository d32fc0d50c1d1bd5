"""Calls every signature of an export, in a process that cannot import `fewshot_tf`."""

import json
import subprocess
import sys

_CLIENT = """
import json, pathlib, sys
sys.modules["fewshot_tf"] = sys.modules["keras_hub"] = None
import numpy as np, tensorflow as tf
from PIL import Image, ImageOps

folder, support, queries = json.load(sys.stdin)
signatures = tf.saved_model.load(folder).signatures
read = lambda paths: tf.constant([pathlib.Path(path).read_bytes() for path in paths])
upright = [ImageOps.exif_transpose(Image.open(query)).convert("RGB") for query in queries]
arrays = [tf.constant(np.array(image)[None]) for image in upright]
labels = tf.constant([pathlib.Path(path).parent.name for path in support])
calls = {
    "embed": [{"images": array} for array in arrays],
    "serving_default": [{"images": array} for array in arrays],
    "encoded": [{"files": read(queries[:1])}, {"files": read(queries[1:])}],
    "few_shot": [dict(support_files=read(support), support_labels=labels, files=read(queries))],
}
found = {}
for name in signatures:
    parts = [signatures[name](**inputs) for inputs in calls[name]]
    found[name] = {key: np.concatenate([part[key] for part in parts]).tolist() for key in parts[0]}
print(json.dumps(found, default=bytes.decode))
"""


def serve(folder, support, queries):
    """Each signature's outputs. A support file's label is its folder's name."""
    request = json.dumps([folder, support, queries], default=str)
    done = subprocess.run(
        [sys.executable, "-I", "-c", _CLIENT], input=request, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)
