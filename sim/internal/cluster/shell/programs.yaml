# The machine's own programs that the shell runs. The type `program` says what each field means.
#
# A flag that is not listed is not modelled. That leaves out the flags that start another program, take names of files from
# a file, make links, or ask about owners, devices and the machine itself.
#
#   -abc        three switches
#   -n=         takes text, and --arg== takes two words of it
#   -f/         takes the name of a file, and --rawfile=/ takes text and then such a name
#   --color?    may have text joined to it

awk:
  flags: -F= -v= -f/
  script: true
  scriptFlags: -f
  environment: true
base64: {flags: -di -w= --decode --ignore-garbage --wrap=}
basename: {text: true}
bc: {flags: -lq --mathlib --quiet}
cat: {flags: -AETbenstuv --number --number-nonblank --show-all --show-ends --show-nonprinting --show-tabs --squeeze-blank}
chmod:
  flags: -Rcfv -rwx --changes --quiet --recursive --silent --verbose --reference/
  writes: true
  recursesWith: -R --recursive
cksum: {}
cmp: {flags: -bls -i= -n= --bytes= --ignore-initial= --quiet --silent --verbose}
column: {flags: -tx -c= -o= -s= -N= --separator= --output-separator= --table}
comm: {flags: -123z --check-order --nocheck-order --output-delimiter= --total}
cp:
  flags: -HLPRTabdfinpruvx -S= -t/ --archive --backup? --dereference --force --interactive --no-clobber --no-preserve=
    --no-target-directory --preserve? --recursive --remove-destination --suffix= --target-directory/ --update --verbose
  writes: true
cut:
  flags: -nsz -b= -c= -d= -f= --bytes= --characters= --complement --delimiter= --fields= --only-delimited --output-delimiter=
date: {flags: '-Ru -I? -d= -f/ -r/ --date= --file/ --iso-8601? --reference/ --rfc-3339= --rfc-email --universal --utc'}
diff:
  flags: -BENZabcdeinpqrstuwy -C= -I= -L= -U= -W= -x= --brief --color? --context? --exclude= --ignore-all-space --ignore-blank-lines
    --ignore-case --ignore-matching-lines= --ignore-space-change --label= --new-file --recursive --report-identical-files
    --side-by-side --strip-trailing-cr --suppress-common-lines --text --unified? --width= --changed-group-format=
    --unchanged-group-format= --new-line-format= --old-line-format= --unchanged-line-format=
  recursesWith: -r --recursive
dirname: {text: true}
du:
  flags: -0Sabchkmsx -B= -d= -t= --all --apparent-size --block-size= --bytes --human-readable --max-depth= --si --summarize
    --threshold= --total
  recurses: true
  defaultsToHere: true
envsubst: {text: true, environment: true}
expand: {flags: -i -t= --tabs=}
expr: {text: true}
find:
  flags: ( ) ! , -H -L -P -a -and -not -o -or -daystart -delete -depth -empty -false -follow -mount -print -print0 -prune -quit -true
    -xdev -iname= -ipath= -iregex= -maxdepth= -mindepth= -mmin= -mtime= -name= -newer/ -newermt= -path= -perm= -printf= -regex=
    -regextype= -size= -type= -wholename=
  wholeWords: true
  writesWith: -delete
  recurses: true
  defaultsToHere: true
fold: {flags: -bs -w= --spaces --width=}
grep:
  flags: -0123456789EFGHILPRTZabchilnoqrsvwxz -A= -B= -C= -e= -f/ -m= --after-context= --basic-regexp --before-context=
    --binary-files= --byte-offset --color? --colour? --context= --count --exclude= --exclude-dir= --extended-regexp --file/
    --files-with-matches --files-without-match --fixed-strings --group-separator= --ignore-case --include= --invert-match --label=
    --line-buffered --line-number --line-regexp --max-count= --no-filename --no-group-separator --no-messages --null --null-data
    --only-matching --perl-regexp --quiet --recursive --regexp= --silent --text --with-filename --word-regexp
  script: true
  scriptFlags: -e -f --regexp --file
  recursesWith: -r -R --recursive
  defaultsToHere: true
gzip:
  flags: -123456789cdfklnqrtv --best --decompress --fast --force --keep --list --no-name --quiet --recursive --stdout --test --verbose
  writes: true
  recursesWith: -r --recursive
head: {flags: -0123456789qvz -c= -n= --bytes= --lines= --quiet --silent --verbose}
hexdump: {flags: -Cbcdovx -e= -n= -s=}
install:
  flags: -CDTcdpv -g= -m= -o= -t/ --compare --directory --group= --mode= --no-target-directory --owner= --preserve-timestamps
    --target-directory/ --verbose
  writes: true
join: {flags: -i -1= -2= -a= -e= -j= -o= -t= -v= --header --ignore-case --nocheck-order}
jq:
  flags: -CMRSacejnrs --arg== --argjson== --ascii-output --color-output --compact-output --exit-status --indent= --join-output
    --monochrome-output --null-input --raw-input --raw-output --rawfile=/ --seq --slurp --slurpfile=/ --sort-keys --stream --tab
    --unbuffered -f/ --from-file/
  script: true
  scriptFlags: -f --from-file
  environment: true
ls:
  flags: -1ABCFLQRSXabdhlmpqrtvx -I= --all --almost-all --classify --color? --directory --full-time --group-directories-first
    --human-readable --ignore= --recursive --reverse --sort= --time-style=
  recursesWith: -R --recursive -l --full-time
  defaultsToHere: true
md5sum: &checksum {flags: -bctwz --binary --check --ignore-missing --quiet --status --strict --tag --text --warn}
mkdir: {flags: -pv -m= --mode= --parents --verbose, writes: true}
mktemp: {flags: -dqtu -p/ --directory --dry-run --quiet --suffix=, writes: true}
mv:
  flags: -Tbfinuv -S= -t/ --backup? --force --interactive --no-clobber --no-target-directory --suffix= --target-directory/ --update
    --verbose
  writes: true
nl: {flags: -b= -i= -n= -s= -v= -w=}
numfmt: {text: true}
od: {flags: '-abcdovx -A= -N= -j= -t= -w?'}
openssl:
  flags: -A -a -base64 -batch -binary -CAcreateserial -check -d -dates -e -enddate -fingerprint -genkey -hash -hex -issuer
    -issuer_hash -md5 -modulus -new -nocrl -nodes -noenc -noout -ocsp_uri -pubin -pubkey -pubout -purpose -print_certs -r -req -serial
    -sha1 -sha256 -sha384 -sha512 -startdate -subject -subject_hash -text -topk8 -nocrypt -traditional -verbose -x509
    -x509_strict -partial_chain -show_chain -no-CApath -no-CAstore
    -addext= -algorithm= -checkend= -checkhost= -checkip= -copy_extensions= -dateopt= -days= -ext= -extensions= -inform= -name=
    -nameopt= -outform= -pkeyopt= -set_serial= -subj= -newkey= -attime= -verify_hostname= -verify_ip=
    -CA/ -CAfile/ -CAkey/ -CAserial/ -certfile/ -extfile/ -in/ -key/ -keyout/ -out/ -signkey/ -untrusted/
  wholeWords: true
  script: true
  writesWith: -out -keyout -CA
paste: {flags: -sz -d= --delimiters= --serial}
readlink: {flags: -efmnqsvz --canonicalize --canonicalize-existing --canonicalize-missing}
realpath: {flags: -LPemqsz --canonicalize-existing --canonicalize-missing --relative-to/}
rev: {}
rm:
  flags: -IRdfirv --dir --force --one-file-system --preserve-root --recursive --verbose
  writes: true
  recursesWith: -r -R --recursive
rmdir: {flags: -v --ignore-fail-on-non-empty --verbose, writes: true}
sed:
  flags: -Enrsuz -e= -f/ -i? -l= --expression= --file/ --in-place? --null-data --posix --quiet --regexp-extended --separate --silent
    --unbuffered
  script: true
  scriptFlags: -e -f --expression --file
  writesWith: -i --in-place
seq: {text: true}
sha1sum: *checksum
sha256sum: *checksum
sha512sum: *checksum
shuf: {flags: -rz -i= -n= --head-count= --input-range=}
sort:
  flags: -CMRVbcdfghimnrsuz -k= -o/ -t= --check? --field-separator= --general-numeric-sort --human-numeric-sort --ignore-case --key=
    --numeric-sort --output/ --reverse --stable --unique --version-sort --zero-terminated
  writesWith: -o --output
stat: {flags: -L -c= --dereference --format= --printf=}
strings: {flags: -a -n=}
tac: {flags: -br -s= --separator=, writes: true}  # It keeps a pipe's content in a temporary file.
tail: {flags: -0123456789qvz -c= -n= --bytes= --lines= --quiet --silent --verbose}
tar:
  flags: -Ochmptvxz -C/ -f/ --create --directory/ --exclude= --extract --file/ --gzip --ignore-failed-read --list --no-same-owner
    --overwrite --preserve-permissions --remove-files --sort= --strip-components= --to-stdout --verbose --warning= --wildcards
  writes: true
touch: {flags: -cm -d= -r/ -t= --date= --no-create --reference/, writes: true}
tr: {text: true}
truncate: {flags: -c -r/ -s= --no-create --reference/ --size=, writes: true}
uniq: {flags: -Dcdiuz -f= -s= -w= --count --ignore-case --repeated --unique, writes: true}
wc: {flags: -Lclmw --bytes --chars --lines --max-line-length --words}
xxd: {flags: -p -r -u -ps -c= -g= -l= -s=, wholeWords: true, writes: true}
"yes": {text: true}
