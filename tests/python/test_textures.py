"""Textures, surfaces, pitched copies and tensor maps, against NumPy and SciPy."""

import re
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import map_coordinates

import kiln

SOURCE = (Path(__file__).parent / "textures.cu").read_text()
POINTS = 200


@pytest.fixture
def kernels(real_gpu, gpu):
    return gpu.compile(SOURCE, ["-default-device"])


def sample(gpu, kernel, texture, *coordinates, dtype=np.float32, lanes=()):
    """What the kernel fetches at these points, whose x comes first."""
    at = np.zeros((len(coordinates[0]), 4), np.float32)
    at[:, : len(coordinates)] = np.transpose(coordinates)
    out = gpu.alloc((len(at), *lanes), dtype)
    kernel((1,), (len(at),), (texture, gpu.upload(at), out))
    return out.read()


def texels(rng, *shape):
    return rng.random(shape, np.float32)


def indices(rng, shape):
    return tuple(rng.integers(0, length, POINTS) for length in shape)


def fault(gpu, kernels):
    gpu.sync()
    kernels["crash"]((1,), (1,), (None,))
    with pytest.raises(kiln.DeviceFaultError):
        gpu.sync()


@pytest.mark.parametrize("shape", [(300,), (37, 53), (9, 17, 33)])
@pytest.mark.parametrize(
    ("address", "mode"),
    [
        ("clamp", "nearest"),
        ("wrap", "grid-wrap"),
        ("mirror", "reflect"),
        ("border", "grid-constant"),
    ],
)
def test_linear_filtering(gpu, kernels, rng, shape, address, mode):
    data = texels(rng, *shape)
    texture = gpu.texture(data, filter="linear", address=address, border=0.25, normalized=True)
    at = rng.uniform(-0.5, 1.5, (len(shape), POINTS)).astype(np.float32)
    where = at.astype(float) * np.array(shape)[:, None] - 0.5
    expected = map_coordinates(data.astype(float), where, order=1, mode=mode, cval=0.25)
    got = sample(gpu, kernels[f"sample_{len(shape)}"], texture, *at[::-1])
    # The device interpolates with weights of eight bits.
    np.testing.assert_allclose(got, expected, atol=len(shape) / 256)
    np.testing.assert_array_equal(texture.read(), data)


def test_formats_and_channels(gpu, kernels, rng):
    y, x = indices(rng, (20, 30))
    whole = rng.integers(-1000, 1000, (20, 30), np.int16)
    texture = gpu.texture(whole, address="border", border=-7)
    got = sample(gpu, kernels["sample_int"], texture, [*x, -3], [*y, 0], dtype=np.int32)
    np.testing.assert_array_equal(got, [*whole[y, x], -7])

    image = rng.integers(0, 256, (20, 30, 4), np.uint8)
    texture = gpu.texture(image, channels=4, unit_range=True)
    got = sample(gpu, kernels["sample_rgba"], texture, x, y, lanes=[4])
    np.testing.assert_allclose(got, image[y, x] / 255, atol=1e-6)

    halves = texels(rng, 20, 30).astype(np.float16)
    got = sample(gpu, kernels["sample_2"], gpu.texture(gpu.upload(halves)), x, y)
    np.testing.assert_array_equal(got, halves[y, x])


def test_layers_faces_and_gather(gpu, kernels, rng):
    for shape in [(5, 40), (5, 20, 30)]:
        data, at = texels(rng, *shape), indices(rng, shape)
        texture = gpu.texture(data, layered=True)
        got = sample(gpu, kernels[f"sample_layer_{len(shape) - 1}"], texture, *at[::-1])
        np.testing.assert_array_equal(got, data[at])
        np.testing.assert_array_equal(texture.read(), data)

    faces = texels(rng, 6, 9, 9)
    directions = np.repeat(np.eye(3), 2, axis=1) * np.tile([1, -1], 3)
    texture = gpu.texture(faces, cubemap=True, normalized=True)
    got = sample(gpu, kernels["sample_cube"], texture, *directions)
    np.testing.assert_array_equal(got, faces[:, 4, 4])

    data, (y, x) = texels(rng, 20, 30), indices(rng, (19, 29))
    got = sample(gpu, kernels["gather"], gpu.texture(data, gather=True), x + 1, y + 1, lanes=[4])
    corners = [data[y + 1, x], data[y + 1, x + 1], data[y, x + 1], data[y, x]]
    np.testing.assert_array_equal(got, np.transpose(corners))


def test_levels(gpu, kernels, rng):
    texture = gpu.texture(texels(rng, 32, 64), levels=3, normalized=True)
    assert texture.level(2).shape == (8, 16)
    assert not texture.level(2).read().any()
    small, (y, x) = texels(rng, 8, 16), indices(rng, (8, 16))
    texture.level(2).write(small)
    kernels["twice"]((8,), (16,), (texture.level(2),))
    got = sample(gpu, kernels["sample_level"], texture, (x + 0.5) / 16, (y + 0.5) / 8, [2] * POINTS)
    np.testing.assert_array_equal(got, 2 * small[y, x])
    with pytest.raises(kiln.BadArgumentError, match="level: expected 0 to 2"):
        texture.level(3).read()


def test_a_view_follows_its_buffer(gpu, kernels, rng):
    gpu.alloc(1)
    buffer = gpu.alloc((20, 32), np.float32)
    rows, flat = gpu.texture_view(buffer), gpu.texture_view(buffer.view(np.float32))
    y, x = indices(rng, buffer.shape)
    name = f"viewed-{rng.integers(1 << 60)}"
    for change in [gpu.sync, lambda: buffer.publish(name), lambda: fault(gpu, kernels)]:
        change()
        buffer.write(data := texels(rng, 20, 32))
        np.testing.assert_array_equal(sample(gpu, kernels["sample_2"], rows, x, y), data[y, x])
        np.testing.assert_array_equal(sample(gpu, kernels["fetch"], flat, y * 32 + x), data[y, x])
    gpu.remove(name)
    buffer.free()
    with pytest.raises(kiln.BadHandleError):
        sample(gpu, kernels["sample_2"], rows, x, y)


def test_texels_and_graphs_survive_a_fault(gpu, kernels, rng):
    data, (y, x) = texels(rng, 37, 53), indices(rng, (37, 53))
    texture = gpu.texture(data)
    with gpu.graph() as twice:
        kernels["twice"]((37,), (53,), (texture.surface,))
    for _ in range(3):
        twice.replay()
        data *= 2
        np.testing.assert_array_equal(sample(gpu, kernels["sample_2"], texture, x, y), data[y, x])
        fault(gpu, kernels)
        np.testing.assert_array_equal(sample(gpu, kernels["sample_2"], texture, x, y), data[y, x])
        np.testing.assert_array_equal(texture.read(), data)


def test_a_texture_moves_with_its_client(gpu, kernels, daemon, rng):
    data, (y, x) = texels(rng, 37, 53), indices(rng, (37, 53))
    texture = gpu.texture(data)
    kernels["twice"]((37,), (53,), (texture.surface,))
    gpu.sync()
    worker = gpu.stats()["self"]["worker"]
    with kiln.connect(daemon.socket) as late:
        assert late.stats()["self"]["worker"] == worker
        wait = late.kernel("__global__ void wait(volatile int *x) { while (!*x) {} }", "wait")
        wait((1,), (1,), (late.alloc(1, np.int32),), timeout_ms=500)
        with pytest.raises(kiln.DeadlineError):
            late.sync()
        late.sync()
    assert gpu.stats()["self"]["worker"] != worker
    np.testing.assert_array_equal(sample(gpu, kernels["sample_2"], texture, x, y), 2 * data[y, x])


def test_a_texture_is_no_pointer(gpu, kernels, rng):
    with pytest.raises(kiln.BadArgumentError, match="texture"):
        kernels["crash"]((1,), (1,), (gpu.texture(texels(rng, 4)),))


def test_a_shape_past_the_device_is_a_limit(real_gpu, gpu):
    with pytest.raises(kiln.LimitError, match="too large for a texture"):
        gpu.texture(np.zeros((1, 1 << 20), np.uint8))


def random_block(rng, *arrays):
    shape = [rng.integers(1, min(lengths) + 1) for lengths in zip(*arrays, strict=True)]
    starts = [[rng.integers(n - m + 1) for n, m in zip(a, shape, strict=True)] for a in arrays]
    slices = [tuple(slice(s, s + n) for s, n in zip(at, shape, strict=True)) for at in starts]
    return shape, starts, slices


@pytest.mark.parametrize("axes", [1, 2, 3])
@pytest.mark.parametrize(
    "kinds",
    [
        "device device",
        "host device",
        "device host",
        "texture device",
        "device texture",
        "texture texture",
    ],
)
def test_blocks_are_copied_as_numpy_slices_them(request, gpu, rng, axes, kinds):
    if "texture" in kinds:
        request.getfixturevalue("real_gpu")
    arrays = [rng.integers(0, 1 << 16, (*rng.integers(3, 40, axes), 2), np.uint16) for _ in "ab"]
    to, source = (
        gpu.texture(array, channels=2) if kind == "texture" else gpu.upload(array, kind=kind)
        for kind, array in zip(kinds.split(), arrays, strict=True)
    )
    for _ in range(5):
        shape, starts, slices = random_block(rng, *(array.shape[:-1] for array in arrays))
        gpu.copy_region(to, source, shape, to_start=starts[0], source_start=starts[1])
        arrays[0][slices[0]] = arrays[1][slices[1]]
    np.testing.assert_array_equal(to.read(), arrays[0])


def test_blocks_of_one_buffer_may_interleave_but_not_overlap(gpu, rng):
    data = texels(rng, 5, 6, 7)
    buffer, refused = gpu.upload(data), 0
    for _ in range(200):
        shape, starts, (to, source) = random_block(rng, data.shape, data.shape)
        covered = np.zeros(data.shape, bool)
        covered[to] = True
        where = {"to_start": starts[0], "source_start": starts[1]}
        if covered[source].any():
            refused += 1
            with pytest.raises(kiln.BadArgumentError, match="overlap"):
                gpu.copy_region(buffer, buffer, shape, **where)
        else:
            gpu.copy_region(buffer, buffer, shape, **where)
            data[to] = data[source]
    assert 0 < refused < 200
    np.testing.assert_array_equal(buffer.read(), data)


def test_a_tile_arrives_through_a_tensor_map(gpu, kernels, rng):
    if int(gpu.device["target"][3:]) < 90:
        pytest.skip("tensor maps need sm_90")
    data = texels(rng, 50, 100)
    buffer, out = gpu.upload(data), gpu.alloc((8, 32), np.float32)
    tensor = gpu.tensor_map(buffer, (8, 32))
    for y, x in [(3, 20), (46, 80)]:
        kernels["tile"]((1,), (256,), (tensor, x, y, out))
        np.testing.assert_array_equal(out.read(), np.pad(data, (0, 32))[y : y + 8, x : x + 32])
        fault(gpu, kernels)


FLOATS = np.zeros((8, 8), np.float32)
REFUSALS = {
    "format 'f64' is not one of": lambda gpu: gpu.texture(np.zeros(8)),
    "1, 2 or 4": lambda gpu: gpu.texture(FLOATS[:, :3], channels=3),
    "does not hold 4 channels": lambda gpu: gpu.texture(FLOATS, channels=4),
    "wrap needs normalized": lambda gpu: gpu.texture(FLOATS, address="wrap"),
    "float format or unit_range": lambda gpu: gpu.texture(FLOATS, np.uint8, filter="linear"),
    "8 or 16-bit": lambda gpu: gpu.texture(FLOATS, unit_range=True),
    "allows 1 to 4": lambda gpu: gpu.texture(FLOATS, levels=5, normalized=True),
    "six faces": lambda gpu: gpu.texture(FLOATS, cubemap=True),
    "border: .*range": lambda gpu: gpu.texture(FLOATS, np.uint8, border=300),
    "multiple of 32 bytes": lambda gpu: gpu.texture_view(gpu.upload(FLOATS[:, :5])),
    "multiple of 512": lambda gpu: gpu.texture_view(gpu.upload(FLOATS)[1:]),
    "tex1Dfetch": lambda gpu: gpu.texture_view(gpu.upload(FLOATS[0]), filter="linear"),
    "does not fit": lambda gpu: gpu.copy_region(gpu.upload(FLOATS), gpu.upload(FLOATS), (9, 1)),
    "elements": lambda gpu: gpu.copy_region(gpu.upload(FLOATS), gpu.upload(FLOATS, int), (1, 1)),
    "16 bytes apart": lambda gpu: gpu.tensor_map(gpu.upload(FLOATS[:, :5]), (4, 4)),
    "box: its rows": lambda gpu: gpu.tensor_map(gpu.upload(FLOATS), (4, 3)),
    "exceed the swizzle": lambda gpu: gpu.tensor_map(gpu.upload(FLOATS), (4, 16), swizzle=32),
    "box: expected 2": lambda gpu: gpu.tensor_map(gpu.upload(FLOATS), 4),
}


@pytest.mark.parametrize("cause", REFUSALS)
def test_a_refusal_names_its_cause(gpu, cause):
    with pytest.raises(kiln.BadArgumentError, match=cause):
        REFUSALS[cause](gpu)


def test_the_manual(real_gpu, gpu, root):
    page = (root / "docs/textures.md").read_text()
    blocks = re.findall(r"^```py\n(.*?)^```", page, re.M | re.S)
    assert blocks
    exec("\n".join(blocks), {"gpu": gpu, "np": np})
