"""All our use of Orbax. In a cluster every host makes each of these calls."""

import contextlib
import json
import math
import urllib.parse
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
import orbax.checkpoint.experimental.v1 as ocp
import tensorstore
from etils import epath
from flax.traverse_util import unflatten_dict

from ppvae_jax.errors import DamagedError, UserError
from ppvae_jax.runtime import cluster, files

_COMMITTED = "commit_success.txt"  # In a bucket, Orbax writes it last.
_MOST_PACKED = 1_000  # Bytes of arrays to a byte on disk. Weights hardly compress at all.


def save(path: epath.Path, tree: Any, metadata: dict[str, Any]) -> None:
    """Saves NumPy arrays and JSON metadata as a folder, which exists only once it is whole."""
    remove(path)
    with files.writing(path):
        ocp.save(path, tree, custom_metadata=metadata)
        # Orbax notes the absolute path there, which is nobody's business once a model is shared.
        cluster.on_leader((path / _COMMITTED).write_text, "")


def exists(path: epath.Path) -> bool:
    """On a disk it gets its name last, so one that lacks a file is damaged, and not absent."""
    return (path / _COMMITTED if files.is_bucket(path) else path).exists()


def metadata(path: epath.Path) -> dict[str, Any]:
    with reading(path):
        return dict(json.loads((path / "_CHECKPOINT_METADATA").read_bytes())["custom_metadata"])


def load(path: epath.Path) -> tuple[Any, dict[str, Any]]:
    """The nested dicts of arrays that `save` wrote, and the metadata.

    It may be a stranger's. Orbax would go wherever its metadata points, and allocate whatever it
    asks for, so we take only the arrays' names from it, and look them up in its one database.
    """
    with reading(path):
        leaves = json.loads((path / "state/_METADATA").read_bytes())["tree_metadata"].values()
        names = [tuple(key["key"] for key in leaf["key_metadata"]) for leaf in leaves]
        address = f"{path}/state/" if files.is_bucket(path) else f"file://{path}/state/"
        base = urllib.parse.quote(address, safe=":/")
        database = tensorstore.KvStore.open({"driver": "ocdbt", "base": base})
        stores = (database.result() / f"{'.'.join(name)}/" for name in names)
        spec = {"driver": "zarr3", "recheck_cached_data": False, "recheck_cached_metadata": False}
        arrays = [tensorstore.open(spec, kvstore=store).result() for store in stores]
        if sum(map(_bytes, arrays)) > _MOST_PACKED * _stored_bytes(path / "state"):
            raise ValueError("Its files are too small for its arrays.")
        values = (array.read().result() for array in arrays)
        return unflatten_dict(dict(zip(names, values, strict=True))), metadata(path)


def remove(path: epath.Path) -> None:
    """Unmakes a folder in one step, so that a half-deleted one never passes for whole."""

    def delete() -> None:
        with files.writing(path):
            if files.is_bucket(path):
                (path / _COMMITTED).unlink(missing_ok=True)
                path.rmtree(missing_ok=True)
                return
            trash = path.with_name(f".{path.name}.trash")
            trash.rmtree(missing_ok=True)
            if path.exists():
                path.rename(trash).rmtree()

    cluster.on_leader(delete)


@contextlib.contextmanager
def reading(path: epath.Path, *fix: str) -> Iterator[None]:
    """Whatever goes wrong within is put down to `path`."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:  # Orbax, TensorStore and Flax raise many kinds.
        raise DamagedError(path, *fix) from error


def _bytes(array: Any) -> int:
    shapes = array.shape, array.chunk_layout.write_chunk.shape
    return max(map(math.prod, shapes)) * array.dtype.numpy_dtype.itemsize


def _stored_bytes(path: epath.Path) -> int:
    """Not by `walk`, whose paths lose their gs://. A bucket may list a folder within itself."""
    if not (stat := path.stat()).is_directory:
        return stat.length
    return sum(_stored_bytes(each) for each in path.iterdir() if each != path)


def audit(state: Any) -> tuple[bool, int]:
    """Whether all of a state is finite, and the sum of its bits, which is the same on any mesh.

    Each host reads its own shards, as it does to save them. That compiles nothing.
    """
    shards = (shard for leaf in jax.tree.leaves(state) for shard in leaf.addressable_shards)
    tally = np.zeros(2, np.uint32)  # Its sums wrap around.
    for x in (np.asarray(shard.data) for shard in shards if not shard.replica_id):
        bits = x.view(f"u{x.itemsize}").sum(dtype=np.uint32)
        tally += np.array([not np.isfinite(x).all(), bits], np.uint32)
    faults, checksum = cluster.gather(tally).sum(axis=0, dtype=np.uint32)
    return not faults, int(checksum)


class History:
    """A training run's checkpoints: the latest, and the one with the lowest `dev_loss`."""

    def __init__(self, folder: epath.Path):
        policies = ocp.training.preservation_policies
        best = policies.BestN(
            get_metric_fn=lambda metrics: metrics["dev_loss"],
            reverse=True,
            n=1,
            keep_checkpoints_without_metrics=False,
        )
        kept = policies.AnyPreservationPolicy([policies.LatestN(1), best])
        self._folder = folder
        self._saving: Any = None
        with files.writing(folder):
            self._checkpointer = ocp.training.Checkpointer(
                folder, preservation_policy=kept, cleanup_tmp_directories=True
            )

    @property
    def latest(self) -> int:
        """The latest checkpoint's step, or 0."""
        return max((checkpoint.step for checkpoint in self._checkpointer.checkpoints), default=0)

    @property
    def best(self) -> int:
        """The step with the lowest `dev_loss`, or the latest if none has one."""
        checkpoints: Any = self._checkpointer.checkpoints
        scored = {c.step: c.metrics["dev_loss"] for c in reversed(checkpoints) if c.metrics}
        return min(scored, key=scored.__getitem__, default=self.latest)

    def save(self, step: int, state: Any, dev_loss: float | None, checksum: int) -> None:
        """Returns once the arrays are on the host. Orbax writes them while training goes on."""
        metrics: Any = None if dev_loss is None else {"dev_loss": dev_loss}
        self.wait()
        with files.writing(self._folder):
            self._saving = self._checkpointer.save_async(
                step, state, force=True, metrics=metrics, custom_metadata={"checksum": checksum}
            )

    def wait(self) -> None:
        """Until the last save is whole. If it failed, this raises its error."""
        saving, self._saving = self._saving, None
        if saving:
            with files.writing(self._folder):
                saving.result()

    def load(self, step: int, like: Any) -> Any:
        """Restores onto the shardings of `like`, whatever devices the checkpoint came from."""
        path = self._folder / str(step)
        with reading(path, "Restore it from a copy, or delete it to train those steps again."):
            state = self._checkpointer.load(step, like)
            # Orbax has no checksum of values. A checkpoint of version 0.1.0 lacks ours.
            if metadata(path).get("checksum") not in (None, audit(state)[1]):
                raise ValueError("Its values have changed.")
        return state

    def close(self) -> None:
        with files.writing(self._folder), contextlib.closing(self._checkpointer):
            self.wait()
