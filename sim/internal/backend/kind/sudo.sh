#!/bin/bash
# This stands in for sudo on a node image that has none. It asks nobody for a password.
user=root shell=
while [[ ${1-} = -* ]]; do
	case $1 in
	--) shift && break ;;
	-u | --user) user=$2 && shift ;;
	--user=*) user=${1#*=} ;;
	-u?*) user=${1#-u} ;;
	-p | --prompt) shift ;;
	-i | --login) shell=login ;;
	-s | --shell) shell=plain ;;
	-v | --validate) exit ;;
	-[EHSkn] | --non-interactive | --preserve-env | --preserve-env=* | --set-home | --stdin) ;;
	-[EHSikns]?*) set -- "$1" "${1:0:2}" "-${1:2}" "${@:2}" ;;
	# relapse takes these words for something that is not modelled.
	*) echo "sudo: sudo$1: command not found" >&2 && exit 1 ;;
	esac
	shift
done
IFS=: read -r user _ uid gid _ home _ < <(getent passwd "${user#\#}") || { echo "sudo: unknown user" >&2 && exit 1; }
settings=("SUDO_USER=$(id -un)" "SUDO_UID=$UID" "USER=$user" "LOGNAME=$user" "HOME=$home")
while [[ ${1-} =~ ^[A-Za-z_][A-Za-z0-9_]*= ]]; do
	settings+=("$1") && shift
done
if [ -z "$shell" ] && ! type -P -- "${1:?usage: sudo [-u USER] [-i | -s] COMMAND}" >/dev/null && [[ $1 != */* ]]; then
	echo "sudo: $1: command not found" >&2 && exit 1
fi
case $shell in
login) set -- env -C "$home" bash -l ${1+-c "${*@Q}"} ;;
plain) set -- bash ${1+-c "${*@Q}"} ;;
esac
exec /usr/local/libexec/become --reuid "$uid" --regid "$gid" --init-groups env "${settings[@]}" "$@"
