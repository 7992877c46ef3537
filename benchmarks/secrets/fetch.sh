#!/usr/bin/env bash
# Unpacks each release of releases.txt into FOLDER/SET/NAME-VERSION, unless it is there.
# It needs pip, cargo and apt-get, and uses their own configuration.
set -euo pipefail
folder=$(realpath --canonicalize-missing "${1:?give the folder}")
list=$(realpath "$(dirname "$0")/releases.txt")
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

while read -r set source name version <&3; do
    if compgen -G "$folder/$set/$name-[0-9]*" > /dev/null; then continue; fi
    mkdir -p "$folder/$set" "$scratch/$name/files"
    cd "$scratch/$name"
    case $source in
        sdist)
            python3 -m pip download --quiet --no-deps --no-binary "$name" "$name==$version"
            tar --extract --file ./*.tar.gz --directory files
            ;;
        wheel)
            python3 -m pip download --quiet --no-deps --only-binary :all: "$name==$version"
            python3 -m zipfile --extract ./*.whl files
            ;;
        crate)
            cargo info --quiet "$name@$version" > /dev/null
            copies=("${CARGO_HOME:-$HOME/.cargo}"/registry/cache/*/"$name-$version.crate")
            tar --extract --gzip --file "${copies[0]}" --directory files
            ;;
        debian)
            apt-get download --quiet=2 "$name"
            version=$(dpkg-deb --field ./*.deb Version)
            dpkg-deb --extract ./*.deb files
            ;;
    esac
    mv files "$folder/$set/$name-$version"
done 3< <(grep --invert-match '^#' "$list")
