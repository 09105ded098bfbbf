"""Compile the Java classes into the package. It needs `javac` and `aac fetch spice`."""

import re
import subprocess

from aac.metrics import meteor
from aac.metrics.corenlp import JARS, find_corenlp
from aac.metrics.java import jar
from aac.metrics.spice import DRIVER, SPICE_JAR

#: SPICE's jar holds its source too, which must not be compiled.
JAVAC = ["javac", "--release", "8", "-Xlint:-options", "-implicit:none", "-sourcepath", ""]


def compile_driver(folder):
    libraries = [find_corenlp() / JARS[0], jar(SPICE_JAR), *sorted(jar("spice/lib").glob("*.jar"))]
    command = [*JAVAC, "-cp", ":".join(map(str, libraries)), "-d", folder]
    subprocess.run([*command, *sorted(DRIVER.glob("*.java"))], check=True)


def compile_meteor_driver(folder):
    subprocess.run([*JAVAC, "-d", folder, *meteor.DRIVER.rglob("*.java")], check=True)


def listing(folder):
    """Compilers differ in offsets and in the numbers of constants, so those are left out."""
    command = ["javap", "-c", "-p", *sorted(folder.rglob("*.class"))]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return sorted(
        re.sub(r"^ *\d+: |#\d+|lambda\$\w+\$\d+|(?<=ldc)_w| +", "", line)
        for line in lines.splitlines()
        if not re.search(r": (goto|if\w*) |^ +\d+ +\d+ +\d+ ", line)
    )


if __name__ == "__main__":
    compile_meteor_driver(meteor.DRIVER)
    compile_driver(DRIVER)
