"""Model files, from networks."""

import onnx
import pytest
from networks import IMAGE, network

from gourd_perception import GourdError, Pipeline
from gourd_perception.learn.export import export
from gourd_perception.learn.network.conv import Conv, DiverseBranchBlock
from gourd_perception.segment.model import METADATA_KEY, Metadata, ModelFile
from gourd_perception.segment.prepare import prepare
from gourd_perception.segment.runtimes.engines import CachedEngine, EngineBuild


def test_stage_planes_leave_the_masks_alone_and_survive_export(tmp_path):
    staged = network(("L1", "cucumber", "L3"), stage_branch=True)
    rows, prototypes = staged.predict(IMAGE)
    assert (prototypes.shape[1], rows.shape[2], rows[..., -2:].any()) == (34, 5 + 3 + 34, False)
    assert export(staged, Metadata(input_size=64), tmp_path)[0].metadata.stage_planes == ("L1", "L3")


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    path = tmp_path_factory.mktemp("export") / "model.onnx"
    onnx.save(export(network(), Metadata(input_size=320, negative=("leaf",)), path)[0].proto, path)
    return ModelFile.load(path)


def test_an_export_describes_itself(exported):
    assert (exported.names, exported.fixed_size, exported.metadata.format_version) == (
        ("cucumber", "leaf"),
        None,
        1,
    )
    assert exported.input_size((1280, 720)) == (320, 192)
    assert [(entry.domain, entry.version) for entry in exported.proto.opset_import] == [("", 17)]
    assert {tensor.data_type for tensor in exported.proto.graph.initializer if len(tensor.dims) == 4} == {
        onnx.TensorProto.FLOAT16
    }


def test_an_export_builds_in_tensorrt_and_needs_no_cpu_node(exported, tmp_path, monkeypatch):
    prepared = prepare(exported, (640, 384))
    # Plain tensor operators only: shape arithmetic would run on the CPU.
    on_cuda = (
        "Abs Add Cast Concat Conv Gather MatMul MaxPool Mul Pad Pow Relu Reshape Resize "
        "Sigmoid Slice Split Sub Tanh TopK Transpose Unsqueeze"
    )
    assert {node.op_type for node in onnx.load_from_string(prepared.fp16).graph.node} <= set(on_cuda.split())
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    build = EngineBuild(pytest.importorskip("tensorrt_rtx"), prepared, CachedEngine(prepared, "any GPU"))
    assert build.finished(300)
    assert len(build.result()) > 1e6


def test_negative_classes_are_never_published_even_if_a_profile_maps_them(exported, tmp_path):
    profile = tmp_path / "all.yaml"
    profile.write_text(
        "name: all\nclasses: {Cucumber: null, leaf: null}\n"
        "length_m: {min: 0, max: 1}\ndiameter_m: {min: 0, max: 1}"
    )
    assert Pipeline.for_crop(profile, model=exported.path).segmenter.fruit_names == ["cucumber"]


def test_a_newer_format_is_refused(exported):
    newer = onnx.load(exported.path)
    next(entry for entry in newer.metadata_props if entry.key == METADATA_KEY).value = '{"format_version": 2}'
    with pytest.raises(GourdError, match="format version 2"):
        ModelFile.of(newer, exported.path)


def test_export_fails_if_folding_goes_wrong(monkeypatch, tmp_path):
    monkeypatch.setattr(DiverseBranchBlock, "equivalent", Conv.equivalent)
    with pytest.raises(GourdError, match="the exported graph differs"):
        export(network(), Metadata(input_size=64), tmp_path)


def test_export_fails_if_a_weight_does_not_fit_fp16(tmp_path):
    trained = network()
    trained.head.proto.cv3.bn.weight.data[0] = 1e9
    with pytest.raises(GourdError, match="with FP16 weights differs"):
        export(trained, Metadata(input_size=64), tmp_path)
