"""A small real game in a window: W, A, S and D walk, J glows, and coins are there to be taken.

python -m tests.rigs.chase WIDTH HEIGHT
"""

import random
import sys

import pygame

FIELD, PLAYER, COIN, SPEED, TICKS = 64, 6, 4, 0.5, 60  # pixels of a 64×64 frame, and a second
WAYS = {"w": (0, -1), "a": (-1, 0), "s": (0, 1), "d": (1, 0)}


def main(width, height):
    pygame.display.init()
    window, clock = pygame.display.set_mode((width, height), pygame.NOFRAME), pygame.time.Clock()
    rng, place, coin = random.Random(0), [29.0, 29.0], (10, 10)

    def box(x, y, side):
        return [
            round(n * full / FIELD)
            for n, full in zip((x, y, side, side), window.size * 2, strict=True)
        ]

    window.fill((24, 28, 48))
    pygame.display.flip()
    print("ready", flush=True)
    drawn = []
    while not pygame.event.get(pygame.QUIT):
        pygame.event.clear()
        held = pygame.key.get_pressed()
        for axis in (0, 1):
            move = sum(way[axis] for key, way in WAYS.items() if held[ord(key)])
            place[axis] = min(max(place[axis] + SPEED * move, 0), FIELD - PLAYER)
        while pygame.Rect(box(*place, PLAYER)).colliderect(box(*coin, COIN)):
            coin = rng.randrange(FIELD - COIN), rng.randrange(FIELD - COIN)
        erased = [window.fill((24, 28, 48), each) for each in drawn]
        drawn = [
            window.fill((240, 60, 60), box(*coin, COIN)),
            window.fill((60, 240, 240 if held[ord("j")] else 60), box(*place, PLAYER)),
        ]
        pygame.display.update(erased + drawn)
        clock.tick(TICKS)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
