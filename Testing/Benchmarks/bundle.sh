#!/bin/bash
# Make the bundled models in WORK/bundled. It takes hours on two CPU cores, and resumes if run again.
# Usage: CONFORMALSEG_DATA=... bundle.sh WORK
set -euo pipefail
data=$(cd "$CONFORMALSEG_DATA" && pwd)
here=$(cd "$(dirname "$0")" && pwd)
mkdir -p "$1" && cd "$1"

[ -d phantoms ] || conformalseg phantoms --out phantoms
conformalseg train phantoms/cases.csv --out phantom --preset phantom \
  --licence BSD-3-Clause --credit "Synthetic phantoms 0 to 59, from conformalseg phantoms"
[ -d bundled/phantom ] || conformalseg calibrate phantoms/cases.csv --model ./phantom --out bundled/phantom

about=(--licence "CC BY-NC-SA 4.0, as its training data: for non-commercial use"
  --credit "ACDC, short-axis cine MRI labelled by the challenge's clinical experts. O. Bernard et al., IEEE Trans. Med. Imaging 37(11):2514-2525, 2018, doi:10.1109/TMI.2018.2837502"
  --convention "Papillary muscles count as cavity, not as myocardium.")
conformalseg train "$data/hearts.csv" --out cardiac-cine --preset cardiac-cine --steps 22000 "${about[@]}"
[ -d bundled/cardiac-cine ] || conformalseg calibrate "$data/hearts.csv" --model ./cardiac-cine --out bundled/cardiac-cine \
  --elsewhere "$data/sunnybrook-labelled/cases.csv" --elsewhere "$here/mms-allowance.json"
