import opreg
from opreg.registry import registry


def test_a_built_in_is_listed_unless_a_users_operator_takes_its_name(tmp_path):
    path = tmp_path / "ops.yaml"
    path.write_text("Stop: {doc: Flat., inputs: {X: In.}, outputs: {Y: Out.}, formula: X, gradient: none}")
    opreg.load_schemas(path)
    assert {"Stop", "StopGradient"} <= set(registry.names())
    opreg.define("Stop", "X * X")
    assert "StopGradient" not in registry.names()
