"""Builds an ONNX model from NumPy constants."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from bpe_ros.core.arrays import Array

Shape = tuple[int | str, ...]

# Both versions are old enough for any runtime.
OPSET_VERSION = 13
IR_VERSION = 7

INPUT_NAME = "observation"
OUTPUT_NAME = "action"


class GraphBuilder:
    """Collects the nodes and float32 constants of a graph."""

    def __init__(self) -> None:
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def add_node(
        self,
        operator: str,
        *inputs: str | Array | float,
        output_name: str | None = None,
        **attributes: Any,
    ) -> str:
        """Add a node, and return its output's name. `inputs` are tensor names or constants."""
        input_names = [self._resolve_input(operand) for operand in inputs]
        output_name = output_name or f"n{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, input_names, [output_name], **attributes))
        return output_name

    def add_affine_layer(self, input_name: str, matrix: Array) -> str:
        """Add x W + b, and return its name. `matrix` is (..., inputs + 1, outputs), with b last."""
        product = self.add_node("MatMul", input_name, matrix[..., :-1, :])
        return self.add_node("Add", product, matrix[..., -1:, :])

    def add_clip(self, value: str, lower: Array | float, upper: Array | float) -> str:
        """Add elementwise bounds, which the operator Clip lacks, and return the result's name."""
        return self.add_node("Min", self.add_node("Max", value, lower), upper)

    def serialize_model(
        self, inputs: Mapping[str, Shape], outputs: Mapping[str, Shape], metadata: Mapping[str, str]
    ) -> bytes:
        """Return the model with float32 `inputs` and `outputs`. `metadata` must have a `usage`."""
        graph = helper.make_graph(
            nodes=self.nodes,
            name="controller",
            inputs=_declare_tensors(inputs),
            outputs=_declare_tensors(outputs),
            initializer=self.constants,
        )
        model = helper.make_model(
            graph,
            producer_name="bpe_ros",
            opset_imports=[helper.make_opsetid("", OPSET_VERSION)],
            ir_version=IR_VERSION,
        )
        helper.set_model_props(model, dict(metadata))
        model.doc_string = metadata["usage"]
        return bytes(model.SerializeToString())

    def _resolve_input(self, operand: str | Array | float) -> str:
        if isinstance(operand, str):
            return operand
        name = f"c{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(operand, np.float32), name))
        return name


def _declare_tensors(shapes: Mapping[str, Shape]) -> list[ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
        for name, shape in shapes.items()
    ]
