"""The checks of a machine, on made-up devices, files and environments."""

import os
import subprocess
import sys

import numpy as np
import pytest
from helpers import gourd
from software_camera import SoftwareCamera

from gourd_perception.doctor import camera, dds, inference, ros, usb
from gourd_perception.doctor.finding import Level, exit_code
from gourd_perception.frame import Intrinsics
from gourd_perception.settings import Settings
from gourd_perception.sources.realsense import camera as realsense
from gourd_perception.userfiles import shipped

SMALL = {"color_profile": "64x48x30", "depth_profile": "64x48x30"}
PROFILE = dds.PROFILE_VARIABLES[0]


@pytest.fixture(autouse=True)
def bare_machine(monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.startswith(("ROS_D", "ROS_L", "RMW_", "FAST"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv(dds.RANGE, "LOCALHOST")
    for module, name in (
        (usb, "DEVICES"),
        (ros, "INSTALLS"),
        (inference, "JETSON_RELEASE"),
        (inference, "NVIDIA_DRIVER"),
        (dds, "RECEIVE_BUFFER_LIMIT"),
    ):
        monkeypatch.setattr(module, name, tmp_path / name)
    monkeypatch.setattr(dds, "SHARED_MEMORY", tmp_path)
    monkeypatch.setattr(realsense, "connected_devices", list)


def plug_in(port, product, speed):
    (usb.DEVICES / port).mkdir(parents=True)
    (usb.DEVICES / port / "product").write_text(f"{product}\n")
    (usb.DEVICES / port / "speed").write_text(f"{speed}\n")


def worst(findings):
    return max(findings, key=lambda finding: list(Level).index(finding.level))


def test_a_machine_without_camera_gpu_or_ros_gets_remedies_and_no_traceback(tmp_path):
    for name, error in (
        ("pyrealsense2", "ImportError('libusb-1.0.so.0: cannot open shared object file')"),
        ("rclpy", "ModuleNotFoundError('No module named rclpy')"),
        ("onnxruntime", "AttributeError('_ARRAY_API not found')"),
    ):
        (tmp_path / f"{name}.py").write_text(f"raise {error}")
    run = subprocess.run(
        [sys.executable, "-m", "gourd_perception", "doctor"],
        env=os.environ | {"PYTHONPATH": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stderr) == (1, "")
    for words in ("-> sudo apt install libusb-1.0-0", "_ARRAY_API not found", "ROS  "):
        assert words in run.stdout


@pytest.mark.parametrize("library", ["numba", "cv2"])
def test_a_broken_image_library_is_a_finding(tmp_path, monkeypatch, library):
    (tmp_path / f"{library}.py").write_text("raise ImportError('built for another NumPy')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    run = gourd("doctor")
    assert (run.returncode, run.stderr) == (1, "")
    assert "built for another NumPy" in run.stdout


def test_a_slow_link_is_a_fault_and_other_devices_are_passed_over():
    plug_in("1-1", "Keyboard", 1.5)
    plug_in("1-2", "Intel(R) RealSense(TM) Depth Camera 435", 480)
    plug_in("2-1", "Intel(R) RealSense(TM) Depth Camera 405", 5000)
    (usb.DEVICES / "2-1:1.0").mkdir()
    slow, fast = usb.check_usb()
    assert (slow.level, fast.level) == (Level.FAULT, Level.OK)
    assert "1-2" in slow.text


def test_a_missing_camera_is_told_from_one_that_the_sdk_cannot_reach():
    assert "Plug it into" in worst(camera.check(Settings())).remedy
    assert exit_code(camera.check(Settings(source="topics"))) == 0
    plug_in("2-1", "RealSense Depth Camera 435", 5000)
    assert "udev" in worst(camera.check(Settings())).remedy


@pytest.mark.parametrize(
    ("profiles", "depth_mm", "level", "words"),
    [
        (SMALL, 700, Level.OK, "64x48"),
        (SMALL, 0, Level.WARNING, "holes in 100%"),
        (SMALL, None, Level.FAULT, "no frame"),
        ({}, None, Level.FAULT, "offers 64x48x30"),
    ],
)
def test_the_camera_must_deliver_frames(monkeypatch, profiles, depth_mm, level, words):
    device, connect = SoftwareCamera(Intrinsics(64, 48, 50, 50, 32, 24)), realsense.Camera.connect

    def connect_and_send(self):
        connect(self)
        for index in range(0 if depth_mm is None else 2 * camera.SETTLING_FRAMES):
            images = np.full((48, 64, 3), 90, np.uint8), np.full((48, 64), depth_mm, np.uint16)
            device.send(*images, 1000 + index * 33.3)

    monkeypatch.setattr(realsense, "connected_devices", lambda: [device.device])
    monkeypatch.setattr(realsense.Camera, "connect", connect_and_send)
    monkeypatch.setattr(camera, "FRAME_WAIT_S", 0.01 if depth_mm is None else 30)
    (finding,) = camera.check(Settings(**profiles))
    assert finding.level is level
    assert words in finding.text


def test_a_jetson_that_runs_on_its_cpu_is_told_how_to_get_tensorrt(monkeypatch):
    monkeypatch.setattr(inference, "usable_runtimes", lambda _: inference.Usable(["cpu"]))
    inference.JETSON_RELEASE.touch()
    model, runtime = inference.check(Settings(model="n", input_size=64))
    assert (model.level, runtime.level) == (Level.OK, Level.WARNING)
    assert "nvidia-jetpack" in runtime.remedy


def test_two_onnx_runtimes_in_one_environment_are_named(monkeypatch, tmp_path):
    (package := tmp_path / "onnxruntime_gpu-1.0.dist-info").mkdir()
    (package / "METADATA").write_text("Name: onnxruntime_gpu\nVersion: 1.0\n")
    monkeypatch.syspath_prepend(tmp_path)
    assert "overwrite each other" in next(inference.check(Settings())).text


def test_a_broken_model_or_a_missing_runtime_is_a_fault(tmp_path, monkeypatch):
    (tmp_path / "cut.onnx").write_bytes(b"not a model")
    (model,) = inference.check(Settings(model=str(tmp_path / "cut.onnx"), runtime="cpu"))
    monkeypatch.setitem(sys.modules, "tensorrt", None)
    (runtime,) = inference.check(Settings(runtime="tensorrt"))
    assert [(each.subject, each.level) for each in (model, runtime)] == [
        ("model", Level.FAULT),
        ("runtime", Level.FAULT),
    ]
    assert "pip install tensorrt" in runtime.remedy


@pytest.mark.parametrize(
    ("environment", "answers", "level", "words"),
    [
        ({"ROS_DISTRO": "jazzy"}, [(True, "rmw_zenoh_cpp"), (True, "")], Level.OK, ""),
        ({"ROS_DISTRO": "foxy"}, [(True, "rmw_zenoh_cpp"), (True, "")], Level.WARNING, "jazzy and humble"),
        ({}, [(True, "rmw_zenoh_cpp"), (False, "No module named")], Level.FAULT, "colcon build"),
        ({}, [(False, "No module named 'rclpy'")], Level.WARNING, "install ROS 2"),
        ({"ROS_DISTRO": "humble"}, [(False, "No module named '_rclpy'")], Level.FAULT, "/usr/bin/python3"),
        ({"RMW_IMPLEMENTATION": "rmw_x"}, [(False, "failed to load")], Level.FAULT, "Install rmw_x"),
    ],
)
def test_ros(monkeypatch, environment, answers, level, words):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr(ros, "_python", lambda _: answers.pop(0))
    finding = worst(ros.check(Settings()))
    assert finding.level is level
    assert words in finding.remedy


def test_ros_that_is_not_sourced_gets_the_line_to_source_it(monkeypatch):
    (setup := ros.INSTALLS / "jazzy" / "setup.bash").parent.mkdir(parents=True)
    setup.touch()
    monkeypatch.setattr(ros, "NAME_MIDDLEWARE", "import no_rclpy_here")
    (finding,) = ros.check(Settings())
    assert (finding.level, finding.remedy) == (Level.FAULT, f"source {setup}")


@pytest.mark.parametrize(
    ("environment", "level", "words"),
    [
        ({}, Level.OK, "this machine only"),
        ({dds.RANGE: ""}, Level.WARNING, "domain 0 is open"),
        ({dds.RANGE: "", "ROS_DOMAIN_ID": "7"}, Level.OK, "domain 7"),
        ({dds.RANGE: "OFF"}, Level.FAULT, "OFF"),
        ({"ROS_DISTRO": "humble"}, Level.WARNING, "Humble ignores"),
        ({"ROS_DOMAIN_ID": "seven"}, Level.FAULT, "seven"),
        ({"ROS_DOMAIN_ID": "233"}, Level.FAULT, "233"),
        ({"ROS_DOMAIN_ID": "150"}, Level.WARNING, "ports"),
        ({PROFILE: "missing.xml"}, Level.FAULT, "missing.xml"),
    ],
)
def test_dds_settings(monkeypatch, environment, level, words):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    finding = worst(dds.check_dds("rmw_fastrtps_cpp", images_cross=False))
    assert finding.level is level
    assert words in finding.text


def test_images_need_room_in_either_middleware(monkeypatch, tmp_path):
    def worst_of(middleware):
        return worst(dds.check_dds(middleware, images_cross=True))

    profile = str(shipped("config") / "fastdds_large_images.xml")
    assert f"{PROFILE}={profile}" in worst_of("rmw_fastrtps_cpp").remedy
    monkeypatch.setenv(PROFILE, profile)
    assert worst_of("rmw_fastrtps_cpp").level is Level.OK
    monkeypatch.setattr(dds, "SHARED_MEMORY", tmp_path / "absent")
    assert "--ipc=host" in worst_of("rmw_fastrtps_cpp").remedy
    for limit, level in ((212992, Level.WARNING), (2147483647, Level.OK)):
        dds.RECEIVE_BUFFER_LIMIT.write_text(f"{limit}\n")
        assert worst_of("rmw_cyclonedds_cpp").level is level
