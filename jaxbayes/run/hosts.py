"""The processes of a distributed job. Each runs some of the chains, and all see every draw.

Chains are independent, so hosts exchange only results, through the coordinator's key-value store.
That needs no collective library and no further port, on any kind of device.
"""

import atexit
import io
import itertools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax

from jaxbayes.errors import InputError, SamplingError, UnusableCheckpoint, require_count
from jaxbayes.run import arrays
from jaxbayes.run.arrays import Bundle

# A process that is silent for this long is lost, and the others then end.
HEARTBEAT_SECONDS = 15
# Only a bound: waiting ends sooner if a host is lost.
LONGEST_WAIT_SECONDS = 7 * 86_400
PIECE_BYTES = 2**21
SHARED_ERRORS = UnusableCheckpoint, InputError, OSError
# What a piece begins with, and what a process that ends leaves in place of its next one.
PIECE, ENDED = b".", b"!"
_rounds = itertools.count()


@dataclass(frozen=True)
class Hosts:
    """This process's number among so many. Every one must make the same calls in the same order."""

    number: int = 0
    count: int = 1

    def gather(self, own: Bundle) -> list[Bundle]:
        """Give every host the bundles of all."""
        if self.count == 1:
            return [own]
        client, turn, buffer = _client(), next(_rounds), io.BytesIO()
        arrays.write(own, buffer)
        content = buffer.getvalue()
        pieces = [content[at : at + PIECE_BYTES] for at in range(0, len(content), PIECE_BYTES)]
        for at, piece in enumerate([*pieces, b""]):
            client.key_value_set_bytes(f"jaxbayes/{turn}/{self.number}/{at}", PIECE + piece)

        def receive(host: int, at: int) -> bytes:
            key = f"jaxbayes/{turn}/{host}/{at}"
            found: bytes = client.blocking_key_value_get_bytes(key, 1000 * LONGEST_WAIT_SECONDS)
            if found == ENDED:
                raise SamplingError(f"Process {host} has ended, and its output says why.")
            return found.removeprefix(PIECE)

        def fetch(host: int) -> Bundle:
            found = (receive(host, at) for at in itertools.count())
            return arrays.read(b"".join(itertools.takewhile(bool, found)))

        everyone = [own if host == self.number else fetch(host) for host in range(self.count)]
        # All have written this turn, so all have read the one before.
        client.key_value_delete(f"jaxbayes/{turn - 1}/{self.number}/")
        return everyone

    def votes[Value](self, value: Value) -> list[Value]:
        """Give every host each one's value, which must convert to JSON."""
        return [bundle["header"] for bundle in self.gather({"header": value})]

    def by_first(self, work: Callable[[], Bundle | None]) -> Bundle | None:
        """Have the first host alone do some work, and share its result or its failure."""
        if self.count == 1:
            return work()
        result, failure = None, None
        try:
            result = work() if self.number == 0 else None
        except SHARED_ERRORS as error:
            failure = error
        kind = [isinstance(failure, each) for each in SHARED_ERRORS]
        kind, message, has_result = self.votes((kind, str(failure), result is not None))[0]
        if any(kind):
            raise failure or SHARED_ERRORS[kind.index(True)](message)
        return self.gather(result or {})[0] if has_result else None


ALONE = Hosts()


def joined_hosts() -> Hosts:
    """Describe the job that this process has joined."""
    if not jax.distributed.is_initialized():
        raise InputError("distributed=True needs jb.join_cluster() first, in every process.")
    return Hosts(jax.process_index(), jax.process_count())


def join_cluster(
    coordinator: str | None = None, processes: int | None = None, process: int | None = None
) -> Hosts:
    """Join a distributed job, before anything else uses JAX.

    With no argument, all three are taken from Slurm, Open MPI or a Cloud TPU.

    Args:
        coordinator: The first process's "host:port". It listens on that address alone, unless
            `JAX_COORDINATOR_BIND_ADDRESS` names another.
        processes: How many there are.
        process: This one's number, from 0.

    Example:
        jb.join_cluster("127.0.0.1:8476", processes=2, process=0)
        fit = model.fit(table, distributed=True)
    """
    given, devices = (coordinator, processes, process), None
    if given == (None, None, None):
        from jax._src.clusters import ClusterEnv

        *found, devices = ClusterEnv.auto_detect_unset_distributed_params(
            None, None, None, None, None, 300
        )
        given = found[0], found[1], found[2]  # type: ignore[assignment]
        # JAX gives each process one GPU, even one that has a whole node.
        devices = None if _has_whole_node() else devices
    coordinator, processes, process = given
    if coordinator is None or processes is None or process is None:
        raise InputError(
            "A distributed job needs its coordinator, its number of processes and this one's "
            "number: give all three, or none on a cluster that supplies them."
        )
    host, _, port = coordinator.rpartition(":")
    if not (host and port.isdigit() and 0 < int(port) < 2**16):
        raise InputError(f"The coordinator must be host:port, not {coordinator!r}.")
    require_count("processes", processes, 1)
    require_count("process", process, 0, processes - 1)
    # The first would open ports on other addresses, and the second would take over SIGTERM.
    jax.config.update("jax_cpu_collectives_implementation", None)
    jax.config.update("jax_enable_preemption_service", False)
    jax.distributed.initialize(
        coordinator,
        processes,
        process,
        devices,
        cluster_detection_method="deactivate",
        coordinator_bind_address=os.environ.get("JAX_COORDINATOR_BIND_ADDRESS", coordinator),
        heartbeat_timeout_seconds=HEARTBEAT_SECONDS,
        # Past this JAX aborts the processes that are still at work, perhaps on saving the fit.
        shutdown_timeout_seconds=LONGEST_WAIT_SECONDS,
    )
    atexit.register(_leave, process)
    return joined_hosts()


def _leave(process: int) -> None:
    """Tell any process that waits for this one's next turn that none will come."""
    if client := _client():
        client.key_value_set_bytes(f"jaxbayes/{next(_rounds)}/{process}/0", ENDED)


def _has_whole_node() -> bool:
    nodes, tasks = (os.environ.get(name) for name in ("SLURM_STEP_NUM_NODES", "SLURM_NTASKS"))
    return bool(nodes and nodes == tasks) or os.environ.get("OMPI_COMM_WORLD_LOCAL_SIZE") == "1"


def _client() -> Any:
    from jax._src.distributed import global_state

    return global_state.client
