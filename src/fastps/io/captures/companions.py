"""Finding the masks and the dark frame that lie among a capture's frames."""

import re
from collections.abc import Sequence
from pathlib import Path

from fastps.errors import InputError
from fastps.io.captures.folders import is_stack
from fastps.io.captures.names import Token, fold, some, stem, tokens
from fastps.io.captures.shots import Shots

_BALL_WORDS = {"ball", "sphere", "chrome", "probe", "mirror"}
_OTHER_MASK = re.compile(r"inv|background|bg|shadow|spec|highlight")
_DARK_WORDS = {"dark", "darkframe", "ambient", "black", "off"}
_LIGHT_WORDS = {"all", "light", "lights", "led", "leds"}  # as in all_off.png
_PLAIN_WORDS = {"frame", "field", "image", "img"}


class Companions:
    """The images in a capture's folders that are not among its `frames`."""

    def __init__(self, shots: Shots, frames: Sequence[Path]) -> None:
        taken = {stem(frame.name) for frame in frames}
        self.shared = shots.shared
        self.files = [
            folder.path / name
            for folder in shots.folders
            for name in folder.companions
            if stem(name) not in taken
        ]
        # The words that name the subject, such as "gray" for gray.0.png to gray.11.png.
        self.subject: set[Token] = set(tokens(frames[0].name)).intersection(*(tokens(f.name) for f in frames))

    def mask(self) -> Path | None:
        """The subject's mask. In a folder of several captures, it must have the subject's name or none."""
        masks = [file for file in self._masks() if not self._shows_ball(file)]
        own = [file for file in masks if self._extra_words(file) <= {"mask"}]
        if own:
            closest = max(len(tokens(file.name)) for file in own)
            return _only([file for file in own if len(tokens(file.name)) == closest], "mask")
        others = [file for file in masks if not _OTHER_MASK.search(fold(file.name))]
        return None if self.shared else _only(others, "mask")

    def ball_mask(self) -> Path | None:
        """The mask of a mirror ball that lies beside the subject."""
        return _only([file for file in self._masks() if self._shows_ball(file)], "mask")

    def dark(self) -> Path | None:
        """The frame with every light off."""
        darks = filter(self._only_dark, self._darks())
        # In a folder of stacks, black.tif may be the next capture.
        return _only([file for file in darks if not (self.shared and is_stack(file))], "dark")

    def unused_darks(self) -> list[str]:
        """Images that may be dark frames, but whose names say more than that."""
        darks = [] if self.shared else self._darks()  # dark_wood.tif may be the next capture
        return [file.name for file in darks if not self._only_dark(file)]

    def _masks(self) -> list[Path]:
        return [file for file in self.files if re.search(r"mask(?![a-z]{2})", fold(file.name))]

    def _darks(self) -> list[Path]:
        return [file for file in self.files if (_DARK_WORDS - self.subject) & set(tokens(file.name))]

    def _only_dark(self, file: Path) -> bool:
        return self._extra_words(file) <= _DARK_WORDS | _LIGHT_WORDS

    def _extra_words(self, file: Path) -> set[Token]:
        return set(tokens(file.name)) - self.subject - _PLAIN_WORDS

    def _shows_ball(self, file: Path) -> bool:
        named = {word for word in _BALL_WORDS - self.subject if word in fold(file.name)}
        folder = {token for token in tokens(file.absolute().parent.name) if isinstance(token, str)}
        return bool(named) and folder != named  # in a folder called "ball", the ball is the subject


def _only(files: list[Path], option: str) -> Path | None:
    if len(files) > 1:
        names = some([file.name for file in files])
        raise InputError(f"{files[0].parent}: has {names}; choose one with --{option}")
    return files[0] if files else None
