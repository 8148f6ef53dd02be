"""How often `nothing_fits` is true of things that a gallery lacks, and of things that it has.

    python benchmarks/nothing_fits.py GARMENTS EVERYDAY MARKET_DIALOG [--split test] [--errors]

GARMENTS is a folder of 210 photos from alexeygrigorev/clothing-dataset. EVERYDAY holds COCO-MINI
and tiny_coco_dataset, of which the photos with captions count. The lists in
`wording/presence.jsonl` are model-written and model-labelled. Its `tune` split has other texts,
and for pedestrians other people.
"""

import argparse
import json
import tempfile
from pathlib import Path
from types import SimpleNamespace

from feedback import index_of

from ravel.datasets.readers import load_dataset
from ravel.models.encoders.base import DEFAULT_ENCODER
from ravel.models.encoders.loading import open_encoder

LISTS = Path(__file__).parent / "wording" / "presence.jsonl"


def captioned(folder):
    ids = {
        annotation["image_id"]
        for file in folder.rglob("captions_*.json")
        for annotation in json.loads(file.read_text())["annotations"]
    }
    photos = {path.stem: path for path in sorted(folder.rglob("*.jpg"))}
    return [photos[name] for id in sorted(ids) if (name := f"{id:012}") in photos]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("garments", "everyday", "pedestrians"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--split", choices=["tune", "test"], default="test")
    parser.add_argument("--errors", action="store_true", help="list the texts that it got wrong")
    options = parser.parse_args()
    market = load_dataset(options.pedestrians).split("test" if options.split == "test" else "train")
    galleries = {
        "garments": sorted(options.garments.glob("*.jpg")),
        "everyday": captioned(options.everyday),
        "pedestrians": [record.image for record in market.records],
    }
    rows = [json.loads(line) for line in LISTS.read_text().splitlines()]
    encoder = open_encoder(DEFAULT_ENCODER, precision="quick")
    for name, paths in galleries.items():
        with tempfile.TemporaryDirectory() as folder:
            split = SimpleNamespace(records=[SimpleNamespace(image=path) for path in paths])
            gallery = index_of(split, encoder, Path(folder))
            for present in (False, True):
                wanted = {"gallery": name, "split": options.split, "present": present}
                texts = [row["text"] for row in rows if wanted.items() <= row.items()]
                flagged = [text for text in texts if gallery.search(text).nothing_fits]
                kind = "present" if present else "absent"
                print(
                    f"{name}, {len(paths)} pictures: true of {len(flagged)} of {len(texts)} {kind}"
                )
                if options.errors:
                    print("  wrong:", [text for text in texts if (text in flagged) == present])


if __name__ == "__main__":
    main()
