"""Compile SPICE's driver into the package. It needs `javac` and `aac fetch spice`."""

import subprocess

from aac.metrics.corenlp import JARS, find_corenlp
from aac.metrics.java import jar
from aac.metrics.spice import DRIVER, SPICE_JAR

#: SPICE's jar holds its source too, which must not be compiled.
JAVAC = ["javac", "--release", "8", "-Xlint:-options", "-implicit:none", "-sourcepath", ""]


def compile_driver(folder):
    libraries = [find_corenlp() / JARS[0], jar(SPICE_JAR), *sorted(jar("spice/lib").glob("*.jar"))]
    command = [*JAVAC, "-cp", ":".join(map(str, libraries)), "-d", folder]
    subprocess.run([*command, *sorted(DRIVER.glob("*.java"))], check=True)


if __name__ == "__main__":
    compile_driver(DRIVER)
