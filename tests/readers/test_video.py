import numpy as np
import pytest
from support.videos import (
    LOSSLESS,
    number_shown,
    numbered_frames,
    overwrite,
    stored_at,
    write_video,
)

from rankshift.errors import InputError
from rankshift.readers.video import VideoFile, open_video_file

COUNT = 60
GROUPS = {"g": "10", "sc_threshold": "0", "bf": "2", "b_strategy": "0"}
MPEG = {"g": "10", "bf": "2", "sc_threshold": "1000000000", "qmax": "3"}
KINDS = {
    "h264.mp4": {"options": GROUPS, "container_options": {"movflags": "faststart"}},
    "open-groups.mp4": {
        "options": GROUPS | {"x264-params": "open-gop=1"},
        "container_options": {"movflags": "faststart"},
    },
    "h264.mkv": {"options": GROUPS, "container_options": {"cluster_size_limit": "500"}},
    "h264.ts": {"options": GROUPS},
    "h264.avi": {"options": GROUPS},
    "mpeg4.avi": {"codec": "mpeg4", "options": MPEG},
    "jpeg.avi": {"codec": "mjpeg", "pixels": "yuvj420p"},
    "mpeg2.mpg": {"codec": "mpeg2video", "options": MPEG},
    "wmv.wmv": {"codec": "wmv2", "options": {"qmax": "3"}},
    "lossless.mkv": LOSSLESS | {"container_options": {"cluster_size_limit": "500"}},
}


def made(tmp_path, name):
    return write_video(tmp_path / name, numbered_frames(COUNT), **KINDS[name])


def whole_frames(path, numbers=None):
    frames = VideoFile(path).frames(numbers)
    return {frame.number: np.asarray(frame.image) for frame in frames if frame.image}


@pytest.mark.parametrize("name", KINDS)
def test_frames_come_in_order_with_their_numbers_and_times(tmp_path, name):
    frames = list(VideoFile(made(tmp_path, name)).frames())
    assert [number_shown(frame.image) for frame in frames] == list(range(COUNT))
    assert [frame.number for frame in frames] == list(range(COUNT))
    assert [frame.seconds for frame in frames] == pytest.approx(np.arange(COUNT) / 25)


@pytest.mark.parametrize("name", KINDS)
def test_chosen_frames_equal_those_of_a_whole_pass(tmp_path, name):
    every = whole_frames(path := made(tmp_path, name))
    for numbers in ([], [59], [9], [19, 20], range(0, 60, 7), range(33, 60), [3, 28, 29, 51]):
        chosen = whole_frames(path, numbers)
        assert list(chosen) == list(numbers)
        assert all(np.array_equal(chosen[number], every[number]) for number in numbers)


def test_a_lossless_video_gives_its_pixels_back(tmp_path):
    frames = list(numbered_frames(3, 52, 72))
    path = write_video(tmp_path / "a.mkv", frames, **LOSSLESS)
    assert np.array_equal(list(whole_frames(path).values()), frames)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_variable_rate_gives_each_frame_its_own_time_and_loses_none(tmp_path, suffix):
    times = np.cumsum([0, *[40, 40, 500, 40, 170, 2000, 40] * 3]).tolist()
    path = write_video(tmp_path / f"a{suffix}", numbered_frames(22), milliseconds=times)
    frames = list(VideoFile(path).frames())
    assert [number_shown(frame.image) for frame in frames] == list(range(22))
    assert [1000 * frame.seconds for frame in frames] == pytest.approx(times)


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("quarters", range(4))
def test_frames_are_turned_as_a_player_shows_them(tmp_path, quarters, mirrored):
    (frame,) = numbered_frames(1)
    turn = {"rotation": 90 * quarters, "mirrored": mirrored}
    path = write_video(tmp_path / "a.mov", [frame], "png", "rgb24", **turn)
    shown = np.rot90(frame, quarters)
    assert np.array_equal(VideoFile(path).image(0), shown[:, ::-1] if mirrored else shown)


@pytest.mark.parametrize("damage", ["hole", "cut"])
@pytest.mark.parametrize("name", [n for n in KINDS if n.endswith((".mp4", ".mkv", ".avi"))])
def test_damage_shifts_no_frame_and_shows_none_wrong(tmp_path, name, damage):
    every = whole_frames(path := made(tmp_path, name))
    stored = stored_at(path)
    if damage == "cut":
        path.write_bytes(path.read_bytes()[: sum(stored[25]) // 2])
    else:
        overwrite(path, stored[23][0] - 8, stored[26][1])
    left = whole_frames(path)
    assert len(VideoFile(path)) == COUNT
    assert all(np.array_equal(left[number], every[number]) for number in left)
    assert {*range(12), *range(45, COUNT if damage == "hole" else 0)} <= left.keys()
    assert 25 not in left
    assert whole_frames(path, range(22, COUNT)).keys() == {n for n in left if n >= 22}
    with pytest.raises(InputError, match="frame 25: it is damaged"):
        VideoFile(path).image(25)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".avi", ".ts"])
def test_a_longer_sound_track_is_not_taken_for_lost_frames(tmp_path, suffix):
    times = [40 * number + 400 * (number > 10) for number in range(20)]
    path = tmp_path / f"a{suffix}"
    write_video(path, numbered_frames(20), milliseconds=times, options=GROUPS, silence=2)
    assert [number_shown(frame.image) for frame in VideoFile(path).frames()] == list(range(20))


def test_frames_that_an_edit_list_cuts_off_are_not_counted(tmp_path):
    times = [40 * (number - 13) for number in range(30)]
    path = write_video(tmp_path / "a.mp4", numbered_frames(30), milliseconds=times, options=GROUPS)
    assert [number_shown(frame.image) for frame in VideoFile(path).frames()] == list(range(13, 30))
    assert number_shown(VideoFile(path).image(2)) == 15


@pytest.mark.parametrize("content", [b"", b"no video", b"ffconcat version 1.0\nfile other.mp4\n"])
def test_what_is_no_video_is_refused_by_name(tmp_path, content):
    write_video(tmp_path / "other.mp4", numbered_frames(2))
    (tmp_path / "a.mp4").write_bytes(content)
    with pytest.raises(InputError, match=r"a\.mp4 can't be read as a video"):
        VideoFile(tmp_path / "a.mp4")


def test_a_frame_beyond_the_end_is_refused_and_a_replaced_file_is_listed_again(tmp_path):
    path = write_video(tmp_path / "a.mp4", numbered_frames(3))
    with pytest.raises(InputError, match="has no frame 3: its frames are 0 to 2"):
        open_video_file(path).image(3)
    write_video(path, numbered_frames(5))
    assert number_shown(open_video_file(path).image(3)) == 3
