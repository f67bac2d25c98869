"""Lay out the sound sets of the protection study, all at the digits' rate of 8 kHz.

    python benchmarks/protect_sounds.py --digits DIR --speech DIR --music DIR --out data/sounds

The speech and music are Debian's asterisk-core-sounds-en-wav and asterisk-moh-opsound-wav, and
espeak-ng makes the words. With one rate and a like length, neither can give an outlier away.
"""

import argparse
import shutil
import subprocess
import tempfile
from collections.abc import Iterable
from itertools import product
from pathlib import Path

import numpy as np
import soundfile
from scipy.signal import resample_poly

RATE = 8000
CLIP = RATE // 2
QUIET = 0.01
VOICES = ("m1", "m3", "m7", "f2", "f4")
WORDS = (
    "apple bridge candle dog engine forest garden house island jacket kitchen lemon mouse north "
    "orange paper queen river salt table uncle valley water yellow zebra bread chair cloud dance "
    "earth fish glass horse iron judge king light milk night ocean plant rain sheep train voice"
)


def sort_digits(recordings: Path, out: Path) -> None:
    """Class folders, with the data set's own split: takes 0 to 4 are the test set."""
    for path in recordings.glob("*.wav"):
        digit, _, take = path.stem.split("_")
        folder = out / ("test" if int(take) < 5 else "train") / digit
        folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder)


def cut(paths: Iterable[Path], out: Path) -> None:
    """Half-second clips of each file, but for the silent ones."""
    out.mkdir(parents=True, exist_ok=True)
    for path in paths:
        samples, rate = soundfile.read(path, always_2d=True)
        samples = resample_poly(samples.mean(1), RATE, rate)
        for start in range(0, len(samples) - CLIP + 1, CLIP):
            if np.std(clip := samples[start : start + CLIP]) > QUIET:
                soundfile.write(out / f"{path.stem}-{start // CLIP}.wav", clip, RATE)


def speak(out: Path) -> None:
    """Words that are not digits, in 45 synthetic voices."""
    with tempfile.TemporaryDirectory() as scratch:
        for voice, accent, pitch in product(VOICES, ("en", "en-us", "en-029"), ("30", "50", "70")):
            path = Path(scratch, f"{accent}-{voice}-{pitch}.wav")
            options = ["-v", f"{accent}+{voice}", "-p", pitch, "-s", "120", "-w", str(path)]
            subprocess.run(["espeak-ng", *options, WORDS], check=True)
        cut(Path(scratch).iterdir(), out)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ("--digits", "--speech", "--music", "--out"):
        parser.add_argument(flag, type=Path, required=True)
    args = parser.parse_args()
    sort_digits(args.digits, args.out / "digits")
    cut(args.speech.glob("*.wav"), args.out / "speech")
    cut(args.music.glob("*.wav"), args.out / "music")
    speak(args.out / "synthetic-speech")


if __name__ == "__main__":
    main()
