"""Converts a feedback controller's `NetworkWeights` to an ONNX model."""

from collections.abc import Mapping

from bpe_ros.app.onnx_graph import INPUT_NAME, OUTPUT_NAME, GraphBuilder
from bpe_ros.kernels.network import NetworkWeights


def serialize_network(weights: NetworkWeights, metadata: Mapping[str, str]) -> bytes:
    """Return a model from a float32 (batch, inputs) `observation` to a (batch, outputs) `action`.

    Args:
        weights: the weights of one controller, with a leading batch axis of size 1.
        metadata: the model's properties. The value of `usage` is also the model's `doc_string`.
    """
    return _build_graph(weights).serialize_model(
        inputs={INPUT_NAME: ("batch", len(weights.center))},
        outputs={OUTPUT_NAME: ("batch", len(weights.lower))},
        metadata=metadata,
    )


def _build_graph(weights: NetworkWeights) -> GraphBuilder:
    """Add the operations of `NetworkWeights.compute_actions` to a new graph."""
    builder = GraphBuilder()
    centered = builder.add_node("Sub", INPUT_NAME, weights.center)
    normalized = builder.add_node("Div", centered, weights.scale)
    action = builder.add_affine_layer(normalized, weights.linear[0])
    if weights.output.size:
        action = builder.add_node("Add", action, _add_ensemble(builder, weights, normalized))
    if weights.gate.size:
        gate = builder.add_affine_layer(normalized, weights.gate[0])
        squared_distance = builder.add_node("ReduceSumSquare", gate, axes=[1])
        is_stabilizing = builder.add_node("Less", squared_distance, 1)
        stabilizer_action = builder.add_affine_layer(normalized, weights.stabilizer[0])
        action = builder.add_node("Where", is_stabilizing, stabilizer_action, action)
    action = builder.add_clip(action, weights.lower, weights.upper)
    builder.add_node("Identity", action, output_name=OUTPUT_NAME)
    return builder


def _add_ensemble(builder: GraphBuilder, weights: NetworkWeights, input_name: str) -> str:
    """Add the tanh layers of all members, and return the name of their scaled mean output."""
    activation = input_name
    for matrix in (weights.hidden, weights.output):
        if matrix.size:
            activation = builder.add_node("Tanh", builder.add_affine_layer(activation, matrix[0]))
    mean = builder.add_node("ReduceMean", activation, axes=[0], keepdims=0)
    return builder.add_node("Mul", mean, weights.amplitude)
