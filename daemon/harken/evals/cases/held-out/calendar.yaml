# Model-labelled cases, about an invented owner.
- {say: "Have I any plans on Sunday?", events: {sunday at 11:15pm: Stargazing}, expect: {says: stargazing}}
- {say: "Run me through tomorrow's agenda.", events: {tomorrow at 1pm: Lunch with Femi}, expect: {says: Femi}}
- {say: "When am I seeing the physiotherapist?", events: {in 4 days: Physiotherapist}, expect: {calls: list_events, says: physio}}
- {say: Enter the book club in my calendar for Wednesday at 7pm., expect: {calls: {add_event: {title: book, start: "7|19"}}}}
- {say: "I have a job interview on Friday at 10am, put that in the diary.", expect: {calls: {add_event: {title: interview}}}}
