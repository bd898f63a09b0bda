"""Every timing, one after another: python -m benchmarks [JPEG_FOLDER]

Without a folder of 60 or more photos, the loader and the photo commands are left out. On a GPU,
use python -m benchmarks.gpu.
"""

import subprocess
import sys

if __name__ == "__main__":
    parts = [["stages"], ["cpu_routes"], ["dispatch"], ["commands"], ["analytic"], ["phases"]]
    for photos in sys.argv[1:2]:
        parts += [
            ["loader", photos],
            ["photos", "commands", photos],
            ["photos", "live", photos],
            ["photos_torch", "speed", photos],
        ]
    for module, *arguments in parts:
        print(f"## {' '.join([module, *arguments])}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *arguments], check=True)
