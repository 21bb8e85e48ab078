"""Record a function's forward and backward passes as CUDA graphs, so that each is one launch from Python.

`torch.cuda.make_graphed_callables` does this for one shape of input. Here each shape has its pair of graphs, but all
share one pool of memory and add to one set of gradients, so that memory does not grow with the number of shapes.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import torch
from torch import Tensor

Inputs = dict[str, Tensor]


@dataclass(frozen=True)
class _Recording:
    """The two graphs for one shape of input, and the tensors whose memory they read and write at each replay."""

    inputs: Inputs
    output: Tensor
    output_gradient: Tensor
    forward: torch.cuda.CUDAGraph
    backward: torch.cuda.CUDAGraph

    def replay_backward(self, output_gradient: Tensor) -> None:
        """Add the parameters' gradients for the latest replay of the forward graph."""
        self.output_gradient.copy_(output_gradient)
        self.backward.replay()


class Graphs:
    """Is called in place of `function`. Differentiating its result adds each parameter's gradient to `gradients`.

    The graphs overwrite each other's activations, so differentiate one result before asking for the next.
    """

    def __init__(
        self, function: Callable[[Inputs], Tensor], parameters: Sequence[Tensor], gradients: list[Tensor]
    ) -> None:
        self._function = function
        self._parameters = parameters
        self._gradients = gradients
        self._stream = torch.cuda.Stream()  # the default stream cannot record
        self._pool = torch.cuda.graph_pool_handle()
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}

    def __call__(self, inputs: Inputs) -> Tensor:
        """Replay the forward graph for inputs of a shape that has been recorded."""
        recording = self._recordings[_shapes(inputs)]
        for name, tensor in inputs.items():
            recording.inputs[name].copy_(tensor)
        recording.forward.replay()
        output = recording.output.clone().requires_grad_()
        # The caller's loss is differentiated as usual down to this leaf, and the backward graph takes over there.
        output.register_hook(recording.replay_backward)
        return output

    def rehearse(self, inputs: Inputs) -> Tensor:
        """Run both passes unrecorded: compiling, and a library's first call, are not possible while recording.

        This leaves the gradients as they are, and returns zeros in the shape of the output.
        """
        with self._on_side_stream():
            output = self._function(inputs)
            zeros = torch.zeros_like(output)
            torch.autograd.grad(output, self._parameters, zeros)
        return zeros

    def record(self, inputs: Inputs) -> None:
        """Make the graphs for inputs of these shapes, unless they exist. This draws random numbers."""
        if _shapes(inputs) in self._recordings:
            return
        inputs = {name: tensor.clone() for name, tensor in inputs.items()}
        output_gradient = self.rehearse(inputs)
        torch.cuda.empty_cache()  # while it records, torch cannot reclaim what the rehearsal used
        with self._on_side_stream():
            with self._capturing() as forward:
                output = self._function(inputs)
            with self._capturing() as backward:
                new_gradients = torch.autograd.grad(output, self._parameters, output_gradient)
                torch._foreach_add_(self._gradients, new_gradients)
        self._recordings[_shapes(inputs)] = _Recording(inputs, output.detach(), output_gradient, forward, backward)

    def release(self) -> None:
        """Give back all the graphs' memory. They are recorded again when they are needed."""
        torch.cuda.synchronize()
        self._recordings.clear()
        self._pool = torch.cuda.graph_pool_handle()  # a pool ends with its last graph
        # Deleting a graph frees its stream's cuBLAS workspace. An old graph may be deleted late, so take a new stream.
        self._stream = torch.cuda.Stream()
        torch.cuda.empty_cache()

    @contextmanager
    def _on_side_stream(self) -> Iterator[None]:
        torch.cuda.synchronize()
        try:
            with torch.cuda.stream(self._stream):
                yield
        finally:
            torch.cuda.synchronize()

    @contextmanager
    def _capturing(self) -> Iterator[torch.cuda.CUDAGraph]:
        """Record a graph meanwhile.

        `torch.cuda.graph` would stay on the side stream if that fails, and in older releases collects garbage.
        """
        graph = torch.cuda.CUDAGraph()
        graph.capture_begin(self._pool, capture_error_mode="thread_local")  # other threads may use CUDA meanwhile
        try:
            yield graph
        except BaseException:
            with suppress(RuntimeError):  # the first error says more
                self._end_capture(graph)
            raise
        self._end_capture(graph)

    def _end_capture(self, graph: torch.cuda.CUDAGraph) -> None:
        try:
            graph.capture_end()
        except RuntimeError:
            # Many releases of torch now leave the allocator and the generator as if they still recorded, after which
            # they refuse to free memory and to draw a dropout mask.
            device = torch.cuda.current_device()
            for name in ("_cuda_endAllocateToPool", "_cuda_endAllocateCurrentStreamToPool"):
                with suppress(AttributeError, RuntimeError):
                    getattr(torch._C, name)(device, self._pool)
            generator = torch.cuda.default_generators[device]
            generator.graphsafe_set_state(generator.clone_state())
            raise


def _shapes(inputs: Inputs) -> tuple[torch.Size, ...]:
    return tuple(tensor.shape for tensor in inputs.values())
