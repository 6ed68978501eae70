# Runs in a throwaway node, which has a folder of the run at $3. Says whether it sees that folder, and reaches $1 at port $2.
[ -e "$3/marker" ] && echo mounted || echo not-mounted
address=$1
if [[ $address = *[a-z]* ]]; then
	read -r address _ < <(getent ahostsv4 "$address")
fi
[ -n "$address" ] || { echo not-resolved; exit; }
echo "address=$address"
for _ in 1 2 3 4; do
	timeout 2 bash -c ': </dev/tcp/$0/$1' "$address" "$2" 2>/dev/null && { echo connected; exit; }
	sleep 0.5
done
echo not-connected
