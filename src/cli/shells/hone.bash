# Completion for hone in bash, through bash-completion. `hone __complete` knows the options.
# shellcheck shell=bash

_hone() {
	# shellcheck disable=SC2034 # _init_completion sets them all
	local cur prev words cword
	_init_completion -n =: || return

	local program=${words[0]} answer kind number
	__expand_tilde_by_ref program
	mapfile -t answer < <("$program" __complete "${words[@]:1:cword-1}" "$cur" 2>/dev/null)
	read -r kind number <<<"${answer[0]-}"
	if [[ $kind == command ]]; then
		# _command_offset counts the words as bash cuts them, also at = and :
		local before offset=0
		printf -v before %s "${words[@]:0:number+1}"
		while [[ $before ]] && ((offset < COMP_CWORD)); do
			before=${before:${#COMP_WORDS[offset++]}}
		done
		_command_offset "$offset"
		return
	fi

	local kept=${cur:0:number} candidates=("${answer[@]:1}")
	cur=${cur:number}
	case $kind in
	files) _filedir ;;
	folders) _filedir -d ;;
	processes) _pids ;;
	programs)
		compopt -o filenames
		mapfile -t COMPREPLY < <(compgen -c -- "$cur")
		;;
	esac
	COMPREPLY+=("${candidates[@]%%$'\t'*}")
	# Readline keeps what precedes an = by itself.
	[[ $COMP_WORDBREAKS == *=* ]] && kept=${kept##*=}
	COMPREPLY=("${COMPREPLY[@]/#/"$kept"}")
}

complete -F _hone hone
