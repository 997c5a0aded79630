# Completion for hone in fish. `hone __complete` knows the options.

function __hone_complete
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l word "$(commandline --current-token --cut-at-cursor)"
    set -l program (string replace --regex '^~/' "$HOME/" -- $words[1])
    command --query $program; or return
    set -l answer ($program __complete $words[2..] $word)
    echo $answer[1] | read -l kind number
    if test "$kind" = command
        set -l command (string escape -- $words[(math $number + 2)..]) $word
        complete --do-complete="$command"
        return
    end

    set -l kept "$(string sub --length $number -- $word)"
    set -l rest "$(string sub --start (math $number + 1) -- $word)"
    set -l candidates $answer[2..]
    switch $kind
        case files
            set --append candidates (__fish_complete_path $rest)
        case folders
            set --append candidates (__fish_complete_directories $rest)
        case processes
            set --append candidates (__fish_complete_pids)
        case programs
            set --append candidates (complete --do-complete=$rest)
    end
    string join \n -- $kept$candidates
end

complete --command hone --no-files --arguments '(__hone_complete)'
