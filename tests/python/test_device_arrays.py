"""Arrays of CuPy and PyTorch, given where kiln takes NumPy's."""

import re
import types

import numpy as np
import pytest
from support import assert_close, compile_kernels, noise

import kiln

pytestmark = pytest.mark.usefixtures("real_gpu")


@pytest.fixture
def cupy():
    return pytest.importorskip("cupy")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["cupy", "torch"])
def on_gpu(request):
    """Copies a NumPy array to the GPU with one of the libraries."""
    library = pytest.importorskip(request.param)
    return library.asarray if request.param == "cupy" else lambda a: library.tensor(a).cuda()


@pytest.fixture
def no_host_copies(monkeypatch):
    """Fails a test that moves a buffer's bytes through this process's memory."""
    monkeypatch.setattr(kiln.Buffer, "_transfer", lambda *_: pytest.fail("a copy to or from host"))


@pytest.mark.parametrize("kind", ["device", "host", "pool", "managed"])
def test_upload_and_read(gpu, on_gpu, rng, kind):
    values = rng.normal(size=(5, 7))
    buffer = gpu.upload(on_gpu(values), kind=kind)
    assert buffer.dtype == np.float64
    assert np.array_equal(buffer.read(), values)
    out = on_gpu(np.zeros((5, 7)))
    assert buffer.read(out) is out
    assert out.tolist() == values.tolist()


def test_layouts_casts_and_broadcasts(gpu, on_gpu, rng):
    values = rng.normal(size=(6, 8)) * 100
    array = on_gpu(values)
    for index in (np.s_[2:], np.s_[:, ::2], np.s_[1:4, 3], np.s_[:0], np.s_[2, 3]):
        assert np.array_equal(gpu.upload(array[index]).read(), values[index])
    assert np.array_equal(gpu.upload(array.T).read(), values.T)
    assert np.array_equal(gpu.upload(array, np.int32).read(), values.astype(np.int32))
    buffer = gpu.alloc((6, 8), np.complex64)
    buffer[1:] = array[0]
    assert np.array_equal(buffer.read(), [[0] * 8] + [values[0].astype(np.float32)] * 5)
    with pytest.raises(TypeError, match="cannot cast"):
        gpu.alloc((6, 8), np.int32).write(array)
    with pytest.raises(ValueError, match="broadcast"):
        buffer[0].write(array)
    with pytest.raises(kiln.BadArgumentError, match="out must be"):
        buffer.read(array)


def test_work_on_another_stream_is_waited_for(gpu, cupy):
    buffer = gpu.alloc(1 << 24, np.float32)
    with cupy.cuda.Stream(non_blocking=True):
        array = cupy.zeros(1 << 24, np.float32)
        for _ in range(300):
            array += 1
        buffer.write(array)
        array.fill(-1)
    assert (buffer.read() == 300).all()


def test_tensors_with_pending_operations(gpu, torch, rng):
    values = noise(rng, 9)
    tensor = torch.tensor(values, device="cuda", requires_grad=True)
    assert np.array_equal(gpu.upload(tensor.conj()).read(), values.conj())
    assert np.array_equal(gpu.upload(tensor.conj().imag).read(), -values.imag)
    with pytest.raises(kiln.BadArgumentError, match="bfloat16"):
        gpu.upload(torch.zeros(3, dtype=torch.bfloat16, device="cuda"))
    assert np.array_equal(gpu.upload(torch.tensor(values)).read(), values)


def test_the_cuda_array_interface(gpu, cupy):
    array = cupy.arange(12, dtype=np.int16).reshape(3, 4)
    plain = types.SimpleNamespace(__cuda_array_interface__=array.__cuda_array_interface__)
    assert gpu.upload(plain).read().tolist() == array.tolist()
    plain.__cuda_array_interface__ = array.T.__cuda_array_interface__
    with pytest.raises(kiln.BadArgumentError, match="contiguous"):
        gpu.upload(plain)


def test_kernels_and_globals(gpu, on_gpu):
    module = compile_kernels(gpu)
    with pytest.raises(kiln.BadArgumentError, match="upload"):
        module["add"](1, 1, (on_gpu(np.zeros(2, np.int32)), 1))
    module.write_global("weights", on_gpu(np.float32([1, 2, 3])))
    assert module.read_global("weights", np.float32).tolist() == [1, 2, 3]


@pytest.mark.usefixtures("no_host_copies")
def test_cupy_and_torch_share_one_buffer(gpu, cupy, torch):
    buffer = gpu.upload(cupy.arange(64, dtype=np.int32))
    tensor, array = torch.from_dlpack(buffer), cupy.from_dlpack(buffer)
    assert tensor.data_ptr() == array.data.ptr
    tensor *= 2
    compile_kernels(gpu)["add"](1, 64, (buffer, 1))
    assert array.tolist() == list(range(1, 129, 2))
    del buffer, array
    gpu.close()
    assert tensor.tolist() == list(range(1, 129, 2))


@pytest.mark.usefixtures("no_host_copies")
def test_a_tensor_is_correlated_and_the_result_used_from_cupy(gpu, cupy, torch, rng):
    n, bank, data = 4096, noise(rng, 3, 4096), noise(rng, 4096)
    tensors = [torch.tensor(array, device="cuda") for array in (bank, data)]
    z = cupy.from_dlpack(gpu.correlate(*tensors, n=n, output="complex"))
    expected = np.fft.ifft(bank.astype(complex).conj() * data, norm="forward")
    assert cupy.abs(z).argmax(axis=1).tolist() == np.abs(expected).argmax(axis=1).tolist()
    assert_close(z.get(), expected)


@pytest.mark.usefixtures("no_host_copies")
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int16])
def test_transforms_and_series(gpu, cupy, on_gpu, rng, dtype):
    signal = (100 * rng.normal(size=3000)).astype(dtype)
    spectrum = cupy.from_dlpack(gpu.rfft(on_gpu(signal)))
    assert_close(spectrum.get(), np.fft.rfft(signal.astype(float)))
    lags = gpu.correlate_time(on_gpu(signal), on_gpu(signal)[100:400:2], output="real")
    expected = np.correlate(signal.astype(float), signal[100:400:2].astype(float))
    assert_close(cupy.from_dlpack(lags).get(), expected)


def test_double_precision_keeps_its_range(gpu, on_gpu, rng):
    n, sizes = 256, np.array([[1e-60], [1.0], [1e-300]])
    bank, data = noise(rng, 3, n) * sizes, noise(rng, n).astype(complex) * 1e55
    bank[1, 0] = np.nan  # outside its band
    settings = {"scale": np.array([1e5, 1e-55, 1e245]), "kmin": np.array([0, 1, 0])}
    z = gpu.correlate(
        on_gpu(bank),
        on_gpu(data),
        n=n,
        output="complex",
        **{name: on_gpu(values) for name, values in settings.items()},
    )
    bank[1, 0] = 0
    expected = np.fft.ifft(bank.conj() * data, norm="forward") * settings["scale"][:, None]
    assert_close(z.read(), expected)


def test_records_norms_and_band_sums_equal_those_of_numpy_arrays(gpu, on_gpu, rng):
    def results(place):
        bank, data, weights, edges = map(place, arrays)
        peaks = gpu.correlate(bank, data, n=512, pairing="zip")
        sums = gpu.band_sums(bank, data, peaks, edges, n=512, pairing="zip")
        return peaks.tolist(), sums.tolist(), gpu.norms(bank, weights).norm.read().tolist()

    arrays = noise(rng, 4, 512), noise(rng, 4, 512), rng.random(512), np.array([0, 100, 512])
    assert results(on_gpu) == results(np.asarray)
    with pytest.raises(kiln.BadArgumentError, match=r"out must be a kiln\.Buffer"):
        gpu.fft(arrays[0], out=on_gpu(arrays[1]))


def test_textures_of_device_arrays_and_of_shared_buffers(gpu, cupy):
    source = """__global__ void add(cudaTextureObject_t view, cudaTextureObject_t texture,
                                    cudaSurfaceObject_t sum) {
        int x = threadIdx.x;
        surf1Dwrite(tex1Dfetch<float>(view, x) + tex1D<float>(texture, x), sum, 4 * x);
    }"""
    add, buffer = gpu.kernel(source, "add"), gpu.upload(np.ones(32, np.float32))
    view, texture = gpu.texture_view(buffer), gpu.texture(cupy.arange(32), np.float32)
    total = gpu.texture(np.zeros(32, np.float32))
    for turn in (1, 2, 3, 4):
        buffer.fill(turn)
        shared = cupy.from_dlpack(buffer) if turn == 4 else None
        if shared is not None:
            shared *= 10
        add(1, 32, (view, texture, total.surface))
        assert total.read().tolist() == [x + (turn if shared is None else 40) for x in range(32)]
    with pytest.raises(kiln.BadArgumentError, match="is a view"):
        add(1, 32, (texture, texture, view.surface))


@pytest.mark.usefixtures("cupy", "torch")
def test_the_manuals_example(root, daemon, monkeypatch):
    page = (root / "docs/python.md").read_text()
    monkeypatch.setenv("KILN_SOCKET", daemon.socket)
    names = {}
    for fence in ("python", "py"):
        exec(re.search(rf"^```{fence}\n(.*?)^```", page, re.M | re.S)[1], names)
    assert names["y"].read().tolist() == [4] * 1000
