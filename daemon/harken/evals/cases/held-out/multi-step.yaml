# Model-labelled cases, about an invented owner.
- {say: "Check ~/Documents/mot.txt and remind me on the date it is due.", files: {~/Documents/mot.txt: The next roadworthiness test is due on 11 November.}, expect: {calls: read_file, due: 11 november}}
- {say: "Remind me in 25 minutes to drain the beans and on Friday at 6pm to collect the suit.", expect: {reminder: [beans, suit]}}
- {say: "Which flat is larger, ~/Documents/elm.txt or ~/Documents/oak.txt?", files: {~/Documents/elm.txt: "Elm Road: 58 square metres.", ~/Documents/oak.txt: "Oak Lane: 81 square metres."}, expect: {says: "oak[^.]*(larger|bigger)|(larger|bigger)[^.]* is [^.]{0,25}oak"}}
- {say: "Any mail from the school about the trip?", results: {search_mail: "id 4.2/own/INBOX | from School <s@example.org> | Trip moved to 21 March"}, expect: {calls: search_mail, says: "21"}}
- {say: "Tell me the ticket price on https://museum.example/visit", results: {fetch_url: Adults pay 13 euros. Children are free.}, expect: {says: "13"}}
