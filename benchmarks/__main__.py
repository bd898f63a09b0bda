"""Every timing, one after another: python -m benchmarks [JPEG_FOLDER]

Without a folder of 60 or more photos, the loader and the photo commands are left out.
"""

import subprocess
import sys

if __name__ == "__main__":
    parts = [["stages"], ["commands"], ["analytic"]]
    for photos in sys.argv[1:2]:
        parts += [
            ["loader", photos],
            ["photos", "commands", photos],
            ["photos", "embedding", photos],
        ]
    for module, *arguments in parts:
        print(f"## {' '.join([module, *arguments])}\n", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{module}", *arguments], check=True)
