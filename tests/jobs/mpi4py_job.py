"""Buffers and pickled objects through mpi4py, which loads its MPI library privately."""

from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
pair = world.Split(world.rank % 2)
for _ in range(10):
    total = array("d", [1.0, 2.0])
    world.Allreduce(MPI.IN_PLACE, total)  # Allreduce
    assert list(total) == [3, 6]
    pair.Barrier()
sent = world.isend({"from": world.rank}, (world.rank + 1) % 3, tag=4)
assert world.recv() == {"from": (world.rank - 1) % 3}
sent.wait()
