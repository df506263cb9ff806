"""The samples here are written from the vendors' documented formats. No device produced them."""

import pytest

NVIDIA = """\
+-----------------------------------------------------------------------+
| NVIDIA-SMI 580.65.06       {header}     |
|-----------------------------------+-----------------------------------+
|   0  NVIDIA H100 80GB HBM3    On  |   00000000:18:00.0 Off            |"""
NPU = """\
+------------------------------------------------------------------+
| npu-smi 25.2.1                   Version: 25.2.1                 |
| NPU   Name                | Health        | Power(W)    Temp(C)  |
| Chip                      | Bus-Id        | AICore(%)            |
| 0     910B2               | OK            | 93.6        40       |
| 0                         | 0000:C1:00.0  | 0           0 / 0    |
| 1     910B2               | Warning       | 91.0        41       |
| 0                         | 0000:C2:00.0  | 0           0 / 0    |
| NPU     Chip              | Process id    | Process name         |
| 0       0                 | 4242          | secret-model         |"""
AMD_SMI = """case $1 in
version) echo "AMDSMI Tool: 25.3.0+ede62f2 | AMDSMI Library version: 25.3.0 | ROCm version: 6.4.0\
 | amdgpu version: 6.12.12";;
static) printf 'NIC: 0\\n  NETDEV: enp9s0\\n  SERIAL: 1234\\n  NETDEV: enp3s0\\n  NETDEV: enp9s0\\n';;
esac"""


@pytest.mark.parametrize("prefix", ["ROCPROFILER", "ROCPROFILER_SDK"])
def test_rocm_without_its_version_file(machine, prefix):
    machine.write(
        {
            "/opt/rocm/include/rocprofiler-sdk/version.h": f'#define {prefix}_VERSION_STRING "1.1.0"',
            "/opt/rocm/include/rocm-core/rocm_version.h": "".join(
                f"#define ROCM_VERSION_{part}   {n}\n"
                for part, n in (("MAJOR", 7), ("MINOR", 0), ("PATCH", 2))
            ),
        }
    )
    result = machine.probe("rocm")
    assert (result.value.version, result.value.rocprofiler_sdk) == ("7.0.2", "1.1.0")
    assert (result.status, "/dev/kfd" in result.reason) == ("degraded", True)


def test_rocm_with_a_device(machine):
    machine.write({"/dev/kfd": "", "/opt/rocm-6.4.1/.info/version": "6.4.1-83\n"})
    machine.tool("/opt/rocm-6.4.1/bin/amd-smi", body=AMD_SMI)
    (machine.root / "opt/rocm").symlink_to("/opt/rocm-6.4.1")
    result = machine.probe("rocm")
    value = result.value
    assert result
    assert (value.version, value.amdsmi, value.amdgpu) == ("6.4.1", "25.3.0", "6.12.12")
    assert value.ai_nics == ("enp9s0", "enp3s0")


@pytest.mark.parametrize(
    "header",
    [
        "Driver Version: 580.65.06  CUDA Version: 13.0",
        "KMD Version: 580.65.06  CUDA UMD Version: 13.0",
    ],
)
def test_cuda_headers(machine, header):
    listing = "GPU 0: NVIDIA H100 80GB HBM3 (UUID: GPU-1)"
    table = NVIDIA.format(header=header)
    machine.tool("nvidia-smi", body=f"[ \"$1\" ] && echo '{listing}' || echo '{table}'")
    value = machine.probe("cuda").value
    assert (value.version, value.driver) == ("13.0", "580.65.06")
    assert value.devices == ("NVIDIA H100 80GB HBM3",)


def test_a_cuda_toolkit_with_a_failing_driver_is_degraded(machine):
    machine.tool("/usr/local/cuda/bin/nvcc", "Cuda compilation tools, release 12.4, V12.4.131")
    machine.tool("nvidia-smi", body="echo 'NVIDIA-SMI has failed'; exit 9")
    result = machine.probe("cuda")
    assert (result.status, result.value.toolkit) == ("degraded", "12.4")
    assert "has failed" in result.reason


@pytest.mark.parametrize(
    ("folder", "info", "release"),
    [
        ("cann-8.5.0/compiler", "Version=8.5.0.0.100\nversion_dir=cann\n", "8.5.0"),
        ("ascend-toolkit/latest/opp", "Version=8.3.0.1.200\r\nversion_dir=8.3.RC1\r\n", "8.3.RC1"),
    ],
)
def test_cann(machine, folder, info, release):
    machine.write({f"/usr/local/Ascend/{folder}/version.info": info})
    assert machine.probe("ascend").value.version == release
    machine.tool("npu-smi", NPU)
    result = machine.probe("ascend")
    assert (result.status, result.value.driver) == ("ok", "25.2.1")
    assert result.value.devices == ("910B2", "910B2")
