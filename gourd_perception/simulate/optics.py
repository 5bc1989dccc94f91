"""What a colour camera makes of radiance: exposure, glare, blur, its tone curve, sharpening and noise."""

from dataclasses import dataclass

import cv2
import numpy as np

from gourd_perception.arrays import Array
from gourd_perception.simulate.chance import Chance
from gourd_perception.simulate.render import View

LUMA = np.array([0.3, 0.59, 0.11], np.float32)
BRIGHTEST = 4.0  # radiance above this many times white is cut off before the tone curve
TONE_STEPS = 4096


@dataclass(frozen=True, eq=False)
class Optics:
    """The defaults are a good camera in good light."""

    mean_level: float = 0.14  # what the exposure aims for
    white_balance: tuple[float, ...] = (1.0, 1.0, 1.0)
    haze: tuple[float, ...] = (0.002, 0.002, 0.002)  # stray light in the lens
    bloom: float = 0.03
    defocus_px: float = 0.0  # of what is far behind the focus
    blur_px: float = 0.4
    motion_px: float = 0.0
    shoulder: float = 0.4  # how gently highlights run out
    gamma: float = 2.2
    contrast: float = 0.3
    saturation: float = 1.0
    sharpening: float = 0.4
    noise: float = 1.5

    @classmethod
    def any(cls, chance: Chance) -> "Optics":
        """From a webcam to a phone, well or badly exposed."""
        haze = chance.scale(0.0002, 0.02) * np.exp(chance.about((0.15, 0, 0.2), 0.2))
        return cls(
            mean_level=chance.scale(0.035, 0.08) if chance.happens(0.12) else chance.scale(0.08, 0.25),
            white_balance=tuple(np.exp(chance.about(0.03, (0.1, 0, 0.13)))),
            haze=tuple(haze),
            bloom=chance.scale(0.005, 0.08),
            blur_px=chance.between(0.8, 1.4) if chance.happens(0.08) else chance.between(0.2, 0.6),
            motion_px=chance.between(2, 5) * chance.happens(0.08),
            shoulder=chance.between(0, 1) ** 2,
            contrast=chance.between(0, 0.8),
            gamma=chance.between(1.75, 2.4),
            saturation=chance.between(0.65, 1.3),
            sharpening=chance.between(0, 1),
            noise=chance.scale(0.5, 4),
        )

    def photograph(self, view: View, chance: Chance, focus_m: float = 1.0) -> Array:
        """The sRGB image."""
        radiance = self._through_the_lens(view, focus_m)
        small = cv2.resize(radiance, None, fx=1 / 8, fy=1 / 8, interpolation=cv2.INTER_AREA)
        exposure = self.mean_level / (np.sqrt(small @ LUMA).mean() ** 2 + 1e-6)
        glare = self.bloom * cv2.GaussianBlur(np.minimum(exposure * small, BRIGHTEST), (0, 0), 2.5)
        glare += (1 + 0.3 * chance.blotches(small.shape, 60)[..., None]) * np.array(self.haze, np.float32)
        exposed = cv2.transform(radiance, np.diag(self.white_balance) * exposure)
        exposed += cv2.resize(glare, radiance.shape[1::-1])

        # The table is over the square root, which spends its steps where the eye does.
        level = np.linspace(0, np.sqrt(BRIGHTEST), TONE_STEPS) ** 2
        rolled = level * (1 + 0.25 * self.shoulder) / (1 + 0.6 * self.shoulder * level)
        tone = np.minimum(rolled, 1) ** (1 / self.gamma)
        tone = np.rint(255 * (tone + self.contrast * tone * (1 - tone) * (2 * tone - 0.8))).astype(np.uint8)
        steps = cv2.sqrt(np.clip(exposed, 0, BRIGHTEST, out=exposed)) * ((TONE_STEPS - 1) / BRIGHTEST**0.5)
        return self._processed(tone.take(steps.astype(np.uint16)), chance)

    def _through_the_lens(self, view: View, focus_m: float) -> Array:
        radiance = view.radiance
        if self.defocus_px:
            blurred = np.clip(2.5 * np.abs(1 - focus_m / view.depth_m) - 0.45, 0, 1, dtype=np.float32)
            # Weighted, so that what is sharp does not bleed into what is behind it.
            weighted = np.dstack([radiance, np.ones_like(blurred)]) * (blurred[..., None] + 1e-3)
            soft = cv2.GaussianBlur(weighted, (0, 0), self.defocus_px)
            radiance = cv2.blendLinear(soft[..., :3] / soft[..., 3:], radiance, blurred, 1 - blurred)
        if self.motion_px:
            reach = np.ceil(self.motion_px / 2)
            smear = np.clip(self.motion_px / 2 + 0.5 - np.abs(np.arange(-reach, reach + 1)), 0, 1)
            radiance = cv2.filter2D(radiance, -1, smear[None] / smear.sum())
        return cv2.GaussianBlur(radiance, (0, 0), self.blur_px)

    def _processed(self, image: Array, chance: Chance) -> Array:
        luma, *chroma = cv2.split(cv2.cvtColor(image, cv2.COLOR_RGB2YCrCb))
        sharp = cv2.addWeighted(
            luma,
            1 + self.sharpening,
            cv2.GaussianBlur(luma, (0, 0), 1),
            -self.sharpening,
            0,
            dtype=cv2.CV_32F,
        )
        planes = [sharp + self.noise * chance.blotches(luma.shape, 1.4)]
        for plane in chroma:
            vivid = (cv2.GaussianBlur(plane, (3, 3), 0.7) - np.float32(128)) * np.float32(self.saturation)
            planes.append(vivid + 128 + 0.5 * self.noise * chance.blotches(luma.shape, 4))
        merged = cv2.convertScaleAbs(cv2.merge([np.maximum(plane, 0, dtype=np.float32) for plane in planes]))
        return cv2.cvtColor(merged, cv2.COLOR_YCrCb2RGB)
