#!/bin/sh
# Answers the questions of ssh, and those of its jump hosts, which no option reaches. $1 is the question.

# Only the node's own ssh has this at the end of its arguments.
case $(tr '\0' ' ' <"/proc/$PPID/cmdline") in
*" $SSH_ASKPASS_ARGUMENTS ") asker='the node' ;;
*) asker='a jump host' ;;
esac

# A notice needs no answer.
[ -z "${SSH_ASKPASS_PROMPT:-}" ] || exit 1
case $asker:$1 in
# These concern a host key or a key on this machine, and the server never hears what comes of them.
*'(yes/no'* | *':Enter passphrase for '* | *':Enter PIN for '* | *':Confirm user presence'*) exit 1 ;;
'the node:'*[Pp]assword*) [ -z "${SSH_ASKPASS_ANSWER+set}" ] || { printf '%s\n' "$SSH_ASKPASS_ANSWER" && exit; } ;;
esac

# Without an answer ssh would send an empty one, which the server counts as a failed login. So this ends the login's
# process group, which drover has made for it.
printf 'Permission denied (%s asks "%s", and drover answers only a node that asks for its password).\n' \
    "$asker" "$(printf %s "$1" | tr -s '\r\n' ' ')" >&2
kill -s KILL 0
