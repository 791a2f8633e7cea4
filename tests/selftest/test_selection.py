"""ACL's helpers and Mali-G76 heuristics, on described devices."""

import argparse

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gemmref.cli import select
from gemmref.core.blocks import Blocks, image_obstacle
from gemmref.core.device import DeviceInfo
from gemmref.core.dtypes import DType
from gemmref.core.errors import UsageError
from gemmref.core.problem import Shape
from gemmref.selection import acl_helpers as acl
from gemmref.selection import mali_g76
from gemmref.selection.described import MALI_G76, describe

F32 = DType.F32


def g76(**changes):
    return msgspec.structs.replace(MALI_G76, **changes)


def image(n0=4, k0=4, h0=1, transpose=False):
    return Blocks(n0, k0, h0, True, transpose, True)


def test_reshaped_size():
    assert Blocks(2, 3, 2, False, False).reshaped_size(5, 4) == (2, 24)
    assert Blocks(4, 8, 3, False, False).reshaped_size(24, 8) == (2, 96)


@pytest.mark.parametrize(
    ("m", "n", "v0", "h0", "fitted"),
    [
        (64, 64, 4, 16, (4, 16)),
        (15, 40, 4, 16, (3, 10)),
        (1, 3, 4, 16, (1, 1)),
        (8, 403, 1, 0, (1, 100)),
        (8, 3, 1, 0, (1, 1)),
    ],
)
def test_configure_fits_v0_and_h0(m, n, v0, h0, fitted):
    lhs, rhs = acl.configure_lhs_rhs_info(m, n, 4, 4, 8, v0, h0, True, False, False, True)
    assert lhs == Blocks(4, 8, fitted[0], True, False, False)
    assert rhs == Blocks(4, 8, fitted[1], False, True, False)


@pytest.mark.parametrize("blocks", [(0, 4, 4, 1, 1), (4, 0, 4, 1, 1), (4, 4, 4, 0, 1), (4, 4, 4, 1, -1)])
def test_configure_refuses_empty_blocks(blocks):
    with pytest.raises(UsageError, match="positive"):
        acl.configure_lhs_rhs_info(8, 8, *blocks, 0, 0, 0, 0)


@pytest.mark.parametrize(("columns", "alignment", "stride"), [(4, 16, 64), (64, 16, 64), (68, 16, 128), (68, 0, 68)])
def test_padding(columns, alignment, stride):
    assert acl.update_padding_for_cl_image(columns, g76(image_pitch_alignment=alignment)) == stride


@pytest.mark.parametrize(
    ("rhs", "dtype", "device", "reason"),
    [
        (image(), F32, {}, None),
        (image(), DType.F16, {}, None),
        (image(k0=3), F32, {}, None),
        (image(n0=2, transpose=True), F32, {}, None),
        (image(n0=3), F32, {}, "an image needs n0 to be 4, 8 or 16"),
        (image(k0=2, transpose=True), F32, {}, "an image needs k0 to be 4, 8 or 16"),
        (image(), DType.QASYMM8, {}, "an image holds only f32 or f16"),
        (image(), F32, {"images": False}, "the device has no images"),
        (image(), F32, {"image_max_width": 12, "image_max_height": 6}, None),
        (image(), F32, {"image_max_width": 11}, "the reshaped RHS is wider than the device's largest image"),
        (image(), F32, {"image_max_height": 5}, "the reshaped RHS is taller than the device's largest image"),
    ],
)
def test_image_rules(rhs, dtype, device, reason):
    assert image_obstacle(rhs, 9, 9, 2, dtype, g76(**device)) == reason
    assert acl.validate_image2d_support_on_rhs(rhs, 9, 9, 2, dtype, g76(**device)) == reason
    buffer = rhs._replace(export_to_cl_image=False)
    assert acl.validate_image2d_support_on_rhs(buffer, 9, 9, 2, dtype, g76(**device)) is None


@pytest.mark.parametrize(
    ("device", "reason"),
    [(g76(extensions=frozenset()), "cl_khr_image2d_from_buffer"), (g76(image_pitch_alignment=0), "pitch alignment")],
)
def test_only_an_aliased_image_needs_the_extension(device, reason):
    assert image_obstacle(image(), 9, 9, 1, F32, device) is None
    assert reason in acl.validate_image2d_support_on_rhs(image(), 9, 9, 1, F32, device)


def test_select_prefers_the_image():
    as_image = acl.configure_lhs_rhs_info(8, 8, 4, 4, 4, 1, 1, 0, 0, 1, 0, True)
    as_buffer = acl.configure_lhs_rhs_info(8, 8, 4, 4, 4, 1, 1, 0, 0, 0, 1)
    assert acl.select_lhs_rhs_info(as_image, as_buffer, 8, 8, 1, F32, MALI_G76) == as_image
    assert acl.select_lhs_rhs_info(as_image, as_buffer, 8, 8, 1, F32, g76(images=False)) == as_buffer
    with pytest.raises(UsageError, match="buffer candidate"):
        acl.select_lhs_rhs_info(as_image, as_image, 8, 8, 1, F32, MALI_G76)


def test_mmul():
    device = g76(extensions=frozenset({"cl_arm_matrix_multiply"}))
    assert acl.is_mmul_kernel_preferred(Shape(65, 1, 4), F32, device)
    assert not acl.is_mmul_kernel_preferred(Shape(64, 1, 4), F32, device)
    assert not acl.is_mmul_kernel_preferred(Shape(65, 1, 6), F32, device)
    assert not acl.is_mmul_kernel_preferred(Shape(65, 1, 4), DType.F16, device)
    assert not acl.is_mmul_kernel_preferred(Shape(65, 1, 4), F32, MALI_G76)


def test_nearest_row_truncates_and_keeps_the_first():
    assert acl.nearest_row([Shape(13, 12, 10), Shape(13, 10, 10)], Shape(10, 10, 10)) == 0  # 3.6 and 3
    assert acl.nearest_row([Shape(14, 10, 10), Shape(13, 12, 10)], Shape(10, 10, 10)) == 1
    assert acl.nearest_row([Shape(9, 9, 9, 1), Shape(9, 9, 9, 8)], Shape(9, 9, 9, 7)) == 1


def test_find_fits_the_nearest_row():
    table = [(1, 1000, 64, 1, 1, 2, 16, 1, 0, 0, 1, 0, 1, 0), (64, 64, 64, 1, 4, 8, 4, 2, 16, 1, 0, 1, 0, 1)]
    found = acl.find_lhs_rhs_info(table, Shape(50, 40, 70))
    assert found == (Blocks(4, 4, 2, True, True), Blocks(8, 4, 5, False, False, True))
    with pytest.raises(UsageError, match="no rows"):
        acl.find_lhs_rhs_info([], Shape(1, 1, 1))
    with pytest.raises(UsageError, match=r"row 2 .* 13 values"):
        acl.find_lhs_rhs_info([table[0], table[1][:-1]], Shape(1, 1, 1))


NATIVE, RHS_ONLY, RESHAPED = "native", "reshaped_rhs_only", "reshaped"
SMALL_IMAGE = (2, 4, 4, 1, 1, 1, 1, 0, 1)
# Shape, strategy, the config without images, and the config with them where it differs.
CHOICES = [
    ((1, 4196, 5), NATIVE, (1, 2, 2), None),
    ((1, 4197, 5), NATIVE, (1, 4, 2), None),
    ((2, 4197, 5), NATIVE, (2, 8, 2), None),
    ((1, 3, 2047), NATIVE, (1, 2, 2), None),
    ((1, 3, 2048), NATIVE, (1, 2, 4), None),
    ((1, 3, 16383), NATIVE, (1, 2, 4), None),
    ((1, 3, 16384), NATIVE, (1, 2, 8), None),
    ((1, 3, 589), RHS_ONLY, (1, 2, 16, 1, 1, 1), None),
    ((2, 3, 588), RHS_ONLY, (2, 4, 8, 1, 1, 1), None),
    ((2, 3, 589), RESHAPED, (4, 2, 8, 1, 1, 1, 0, 1), None),
    ((33, 544, 496), RHS_ONLY, (2, 4, 8, 16, 1, 1), (2, 4, 8, 16, 1, 1, 1)),
    ((33, 545, 496), RESHAPED, (4, 4, 2, 8, 16, 0, 0, 1), SMALL_IMAGE),
    ((33, 545, 497), RHS_ONLY, (2, 4, 8, 16, 1, 1), (2, 4, 8, 16, 1, 1, 1)),
    ((148, 13, 497), RHS_ONLY, (2, 4, 8, 3, 1, 1), None),
    ((149, 13, 496), RHS_ONLY, (2, 4, 8, 3, 1, 1), None),
    ((149, 13, 497), RESHAPED, (4, 4, 2, 8, 3, 0, 0, 1), SMALL_IMAGE),
    ((278, 13, 552), RESHAPED, (4, 4, 2, 8, 3, 0, 0, 1), SMALL_IMAGE),
    ((278, 13, 553), RHS_ONLY, (2, 4, 8, 3, 1, 1), None),
    ((279, 13, 552), RHS_ONLY, (2, 4, 8, 3, 1, 1), None),
    ((1, 7, 19), RHS_ONLY, (1, 2, 16, 3, 1, 1), None),
    ((1, 204, 19), RHS_ONLY, (1, 2, 16, 102, 1, 1), None),
    ((1, 205, 19), RHS_ONLY, (1, 2, 8, 102, 1, 1), None),
    ((1, 8191, 19), RHS_ONLY, (1, 2, 8, 4095, 1, 1), None),
    ((1, 8192, 19), RHS_ONLY, (1, 4, 8, 2048, 1, 1), None),
    ((1, 16389, 19), RHS_ONLY, (1, 4, 8, 4097, 1, 1), None),
    ((2, 204, 19), RHS_ONLY, (2, 4, 8, 16, 1, 1), (2, 4, 8, 16, 1, 1, 1)),
    ((217, 151, 9), RHS_ONLY, (2, 4, 8, 16, 1, 1), (2, 4, 8, 16, 1, 1, 1)),
    ((256, 128, 9), RHS_ONLY, (4, 4, 4, 16, 1, 1), (4, 4, 4, 16, 1, 0, 1)),
    ((64, 4, 9, 127), RHS_ONLY, (2, 4, 8, 1, 1, 1), None),
    ((64, 4, 9, 128), RHS_ONLY, (4, 4, 4, 1, 1, 1), (4, 4, 4, 1, 1, 0, 1)),
    ((2521, 13, 9), RHS_ONLY, (4, 4, 4, 3, 1, 1), (4, 4, 4, 3, 1, 0, 1)),
    ((3, 127, 19), RHS_ONLY, (2, 4, 8, 16, 1, 1), None),
    ((3, 128, 19), RHS_ONLY, (2, 4, 8, 16, 1, 1), (2, 4, 8, 16, 1, 1, 1)),
    ((2, 4, 589), RESHAPED, (4, 2, 8, 1, 2, 1, 0, 1), None),
    ((2, 5, 589), RESHAPED, (4, 4, 2, 1, 1, 0, 0, 1), SMALL_IMAGE),
    ((65, 4, 589), RESHAPED, (4, 2, 8, 16, 2, 1, 0, 1), None),
    ((3412, 13, 589), RESHAPED, (4, 4, 2, 8, 3, 0, 0, 1), SMALL_IMAGE),
    ((64, 640, 9), RESHAPED, (4, 4, 2, 8, 16, 0, 0, 1), (4, 4, 4, 2, 8, 1, 1, 0, 1)),
    ((3416, 13, 589), RESHAPED, (4, 4, 2, 8, 3, 0, 0, 1), (4, 4, 4, 2, 3, 1, 1, 0, 1)),
    ((10240, 5, 589), RESHAPED, (4, 4, 2, 8, 1, 0, 0, 1), (4, 4, 4, 2, 1, 1, 1, 0, 1)),
]


@pytest.mark.parametrize(("sizes", "strategy", "buffer", "with_image"), CHOICES)
def test_g76_choice(sizes, strategy, buffer, with_image):
    shape, constant_rhs = Shape(*sizes), strategy != NATIVE
    assert mali_g76.choose(g76(images=False), shape, constant_rhs)[:2] == (strategy, buffer)
    assert mali_g76.choose(MALI_G76, shape, constant_rhs)[:2] == (strategy, with_image or buffer)


def test_validation_points_are_those_choices():
    expected = {(row[1], config, Shape(*row[0])) for row in CHOICES for config in row[2:] if config}
    assert mali_g76.validation_points() == sorted(expected)


def test_those_choices_reach_every_row():
    choices = [mali_g76.choose(MALI_G76, Shape(*sizes), strategy != NATIVE) for sizes, strategy, *_ in CHOICES]
    for rule in mali_g76.STRATEGIES:
        assert any(f"strategy by {rule!r}" in choice.why for choice in choices), rule
    for strategy, rules in mali_g76.CONFIGS.items():
        for rule in rules:
            assert any(c.strategy == strategy and f"config by {rule!r}" in c.why for c in choices), rule


def test_g76_falls_back_to_a_buffer_past_the_image_width():
    assert mali_g76.choose(MALI_G76, Shape(512, 512, 8192)).config == (4, 4, 4, 2, 8, 1, 1, 0, 1)
    choice = mali_g76.choose(MALI_G76, Shape(512, 512, 8193))
    assert choice.config == (4, 4, 2, 8, 16, 0, 0, 1)
    assert "wider than" in choice.why


@settings(derandomize=True, deadline=None, database=None)
@given(st.builds(Shape, *[st.integers(1, 20000)] * 3, st.integers(1, 64)), st.booleans())
def test_g76_never_exports_without_images(shape, constant_rhs):
    strategy, config, _ = mali_g76.choose(g76(images=False), shape, constant_rhs)
    assert len(config) == {NATIVE: 3, RHS_ONLY: 6, RESHAPED: 8}[strategy]
    assert (strategy != NATIVE) == constant_rhs


@pytest.mark.parametrize(("name", "is_g76"), [("Mali-G76 r0p0", True), ("mali g76", True), ("Mali-G710", False)])
def test_g76_is_known_by_name(name, is_g76):
    assert mali_g76.is_mali_g76(DeviceInfo(name)) == is_g76


def test_description_file(tmp_path):
    path = tmp_path / "café board.toml"
    path.write_bytes(b'\xef\xbb\xbfname = "Board"\r\nimages = true\r\nextensions = ["cl_khr_fp16"]\r\n')
    assert describe(str(path)) == DeviceInfo("Board", images=True, extensions=frozenset({"cl_khr_fp16"}))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('name = "x"\nimage = true', "unknown key 'image'"),
        ('name = "x"\nimages = "yes"', "images"),
        ('name = "x"\nimage_max_width = -1', "negative"),
        ("images = true", "name"),
        ("name = x", "line 1"),
    ],
)
def test_bad_description(tmp_path, text, message):
    path = tmp_path / "device.toml"
    path.write_text(text)
    with pytest.raises(UsageError, match=rf"device\.toml: .*{message}"):
        describe(str(path))


def run_select(*arguments):
    parser = argparse.ArgumentParser()
    select.add_arguments(parser)
    return select.run(parser.parse_args(arguments))


def test_select_prints_the_choice(capsys):
    assert run_select("1024,1024,1024", "--describe", "mali-g76") == 0
    printed = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert (printed["strategy"], printed["config"]) == ("reshaped", "4,4,4,2,8,1,1,0,1")
    assert printed["why"].endswith("the RHS is an image")
    assert printed["mmul"] == "not preferred"


def test_select_applies_the_rules_to_another_device(tmp_path, capsys):
    path = tmp_path / "device.toml"
    path.write_text('name = "Other"\nextensions = ["cl_arm_matrix_multiply"]')
    assert run_select("128x8x8", "--describe", str(path), "--rules", "mali-g76", "--variable-rhs") == 0
    printed = dict(line.split(maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert (printed["strategy"], printed["config"], printed["mmul"]) == ("native", "2,8,2", "preferred")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("4,4 --describe mali-g76", "K is missing"),
        ("4,0,4 --describe mali-g76", "N is 0"),
        ("4,4,4 --describe mali-g77", "built-in description"),
        ("4,4,4 --describe mali-g76 --rules mali-g76 --dtype f16", "f32 only"),
    ],
)
def test_select_refuses(arguments, message):
    with pytest.raises(UsageError, match=message):
        run_select(*arguments.split())
