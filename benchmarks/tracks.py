"""Score the person tracks of `ravel index --people` against the identities in MOT-format clips.

    python benchmarks/tracks.py MOT15/PETS09-S2L1 MOT15/TUD-Stadtmitte MOT15/TUD-Campus

Each folder holds `gt/gt.txt` and the clip as one video file. Only the frames that Ravel samples
at its default rate are scored, and a box matches a label at an IoU of 0.5. The ceiling is the
IDF1 of the same boxes with no mistake of identity.

The tracker's constants were chosen on PETS09-S2L1, which is `vtest.avi` in Debian's `opencv-doc`.
The TUD clips are held out, but give only 15 and 6 frames, so their figures are rough.
"""

import argparse
import tempfile
from collections import Counter
from pathlib import Path

import av
import numpy as np
from scipy.optimize import linear_sum_assignment

from ravel.index.ingest.detection import detecting
from ravel.index.ingest.frames import extract_parts
from ravel.index.parts import FileSettings
from ravel.media.kinds import kind_of
from ravel.media.video import Video

SETTINGS, MIN_IOU = FileSettings(people=True), 0.5


def track(clip):
    """Track the people in a video. -> {sampled time: {track: box}}."""
    frames, tracks, detected = {}, [], set()
    with (
        tempfile.TemporaryDirectory() as scratch,
        detecting(SETTINGS.detector, Path(scratch, "journal")) as start,
        Video(str(clip)) as video,
    ):

        def detect(time, image):
            detected.add(time)
            return start(time, image)

        for time, parts in extract_parts(video, SETTINGS, detect):
            frames[time] = {}
            tracks += [part.track for part in parts if part.track]
    for number, locations in enumerate(tracks):
        for time, box in locations:
            frames[time][number] = box
    in_view = {}
    for time in frames:  # where nothing moved, whoever was in view still is
        in_view = frames[time] = frames[time] if time in detected else in_view
    return frames


def read_labels(path, clip, times):
    """Read the labelled boxes at `times`, without those marked to ignore. -> {time: {id: box}}."""
    with av.open(clip) as source:
        stream = source.streams.video[0]
        rate, size = float(stream.average_rate), (stream.cctx.width, stream.cctx.height)
    rows = np.loadtxt(path, delimiter=",", ndmin=2)
    rows = rows[rows[:, 6] > 0]
    rows[:, 2:4] -= 1  # MOT counts pixels and frames from 1
    rows[:, 4:6] += rows[:, 2:4]
    return {
        time: {int(r[1]): r[2:6] / (size * 2) for r in rows[rows[:, 0] == round(time * rate) + 1]}
        for time in times
    }


def iou(one, other):
    shared = (np.minimum(one[2:], other[2:]) - np.maximum(one[:2], other[:2])).clip(0).prod()
    areas = sum((right - left) * (bottom - top) for left, top, right, bottom in (one, other))
    return shared / (areas - shared)


def best_pairs(weights):
    """Match one to one so that the sum of `weights`, a dict keyed by pairs, is greatest."""
    rows, columns = (sorted({pair[side] for pair in weights}) for side in (0, 1))
    matrix = np.reshape(
        [weights.get((r, c), 0) for r in rows for c in columns], (len(rows), len(columns))
    )
    chosen = zip(*linear_sum_assignment(matrix, maximize=True), strict=True)
    return [(rows[r], columns[c]) for r, c in chosen if matrix[r, c]]


def score(labels, frames):
    """Compute IDF1, its ceiling, CLEAR's identity switches, and jumps of a track to another id."""
    together, track_of, person_of = Counter(), {}, {}
    matched = switches = jumps = boxes = 0
    for time, tracks in frames.items():
        overlaps = {
            (person, number): overlap
            for person, label in labels[time].items()
            for number, box in tracks.items()
            if (overlap := iou(label, box)) >= MIN_IOU
        }
        together.update(overlaps.keys())
        boxes += len(labels[time]) + len(tracks)
        matched += len(best_pairs(dict.fromkeys(overlaps, 1)))
        # A pair that still overlaps stays matched, even if another box fits better.
        weights = {(p, n): o + 1000 * (track_of.get(p) == n) for (p, n), o in overlaps.items()}
        for person, number in best_pairs(weights):
            switches += track_of.get(person, number) != number
            jumps += person_of.get(number, person) != person
            track_of[person], person_of[number] = number, person
    right = sum(together[pair] for pair in best_pairs(together))
    return 200 * right / boxes, 200 * matched / boxes, switches, jumps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+")
    arguments = parser.parse_args()
    print("| Clip | Frames | People | Tracks | IDF1 | Ceiling | Switches | Jumps |")
    print("|---" * 8 + "|")
    for folder in map(Path.resolve, arguments.folders):
        clips, truth = (
            [p for p in folder.glob("*") if kind_of(str(p)) == "video"],
            folder / "gt" / "gt.txt",
        )
        if len(clips) != 1 or not truth.is_file():
            parser.error(f"{folder} must hold gt/gt.txt and one video")
        frames = track(clips[0])
        labels = read_labels(truth, clips[0], frames)
        people, tracks = (len(set().union(*boxes.values())) for boxes in (labels, frames))
        idf1, ceiling, switches, jumps = score(labels, frames)
        print(
            f"| {folder.name} | {len(frames)} | {people} | {tracks} "
            f"| {idf1:.1f} | {ceiling:.1f} | {switches} | {jumps} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
