"""Makes an upload safe to serve: decoded, and written again from its pixels alone."""

from io import BytesIO
from typing import Literal, NamedTuple

from PIL import Image, ImageOps, ImageSequence, UnidentifiedImageError

from serving.errors import TooLarge, Unprocessable, UnsupportedMediaType

Size = Literal["full", "medium", "small"]

MEDIA_TYPES = {"JPEG": "image/jpeg", "PNG": "image/png", "WEBP": "image/webp", "GIF": "image/gif"}
_LONGEST_SIDES: dict[Size, int] = {"medium": 1_280, "small": 400}
_MAX_FRAMES = 1_000
_JPEG_QUALITY = 90


class Cleaned(NamedTuple):
    media_type: str
    width: int
    height: int
    # The smaller sizes are still WebP images.
    files: dict[Size, bytes]


def clean(upload: bytes, max_pixels: int) -> Cleaned:
    try:
        with Image.open(BytesIO(upload), formats=list(MEDIA_TYPES)) as image:
            # A camera's JPEG may carry previews, which make it an MPO.
            kind = "JPEG" if image.format == "MPO" else str(image.format)
            frames, durations = _frames(image, max_pixels, is_still=kind == "JPEG")
            loop = {"loop": image.info["loop"]} if "loop" in image.info else {}
        first, *rest = frames
        moving = {"save_all": True, "append_images": rest, "duration": durations, **loop}
        files: dict[Size, bytes] = {"full": _encoded(first, kind, **moving if rest else {})}
        for size, side in _LONGEST_SIDES.items():
            (smaller := first.copy()).thumbnail((side, side))
            files[size] = _encoded(smaller, "WEBP")
    except UnidentifiedImageError:
        raise UnsupportedMediaType("the bytes are not a JPEG, PNG, WebP or GIF image") from None
    except Image.DecompressionBombError:
        raise _too_large(max_pixels) from None
    except TooLarge:
        raise
    except Exception as error:  # A decoder of damaged bytes can raise anything.
        raise Unprocessable(f"the image is damaged: {error}") from None
    return Cleaned(MEDIA_TYPES[kind], *first.size, files)


def _too_large(max_pixels: int) -> TooLarge:
    limits = f"{max_pixels:,} pixels (media.max_pixels) in {_MAX_FRAMES:,} frames"
    return TooLarge(f"an image is limited to {limits}")


def _frames(
    image: Image.Image, max_pixels: int, *, is_still: bool
) -> tuple[list[Image.Image], list[int]]:
    frames: list[Image.Image] = []
    durations, pixels = [], 0
    for frame in [image] if is_still else ImageSequence.Iterator(image):
        pixels += frame.width * frame.height
        if pixels > max_pixels or len(frames) == _MAX_FRAMES:
            raise _too_large(max_pixels)
        upright = ImageOps.exif_transpose(frame)
        plain = upright.convert("RGBA" if frame.has_transparency_data else "RGB")
        plain.info = {}
        frames.append(plain)
        durations.append(round(frame.info.get("duration", 0)))
    return frames, durations


def _encoded(image: Image.Image, kind: str, **options: object) -> bytes:
    image.save(written := BytesIO(), kind, quality=_JPEG_QUALITY, **options)
    return written.getvalue()
