#!/bin/bash
# Make the bundled models in WORK/bundled. It takes about three hours on two CPU cores, and resumes if run again.
# Usage: CONFORMALSEG_DATA=... bundle.sh WORK
set -euo pipefail
acdc=$(cd "$CONFORMALSEG_DATA" && pwd)/acdc/cases.csv
mkdir -p "$1" && cd "$1"

[ -d phantoms ] || conformalseg phantoms --out phantoms
conformalseg train phantoms/cases.csv --out phantom --preset phantom \
  --licence BSD-3-Clause --credit "Synthetic phantoms 0 to 59, from conformalseg phantoms"
[ -d bundled/phantom ] || conformalseg calibrate phantoms/cases.csv --model ./phantom --out bundled/phantom

about=(--licence "CC BY-NC-SA 4.0, as its training data: for non-commercial use"
  --credit "ACDC, short-axis cine MRI labelled by the challenge's clinical experts. O. Bernard et al., IEEE Trans. Med. Imaging 37(11):2514-2525, 2018, doi:10.1109/TMI.2018.2837502"
  --convention "Papillary muscles count as cavity, not as myocardium.")
[ -d acdc-cache ] || conformalseg prepare "$acdc" --out acdc-cache --preset cardiac-cine
conformalseg train acdc-cache --out cardiac-cine --folds 5 --fold 1 "${about[@]}"
conformalseg train acdc-cache --out halfway --from cardiac-cine.training/fold-1-of-5/model \
  --steps 8000 --learning-rate 0.002 --seed 1 "${about[@]}"
conformalseg train acdc-cache --out cardiac-cine --from halfway --steps 5000 --learning-rate 0.0015 --seed 2 "${about[@]}"
[ -d bundled/cardiac-cine ] || conformalseg calibrate "$acdc" --model ./cardiac-cine --out bundled/cardiac-cine
