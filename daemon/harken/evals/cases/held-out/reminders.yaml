# Model-labelled cases, about an invented owner.
- {say: Remind me in 40 minutes to hang up the washing., expect: {reminder: washing, due: in 40 minutes}}
- {say: "Could you remind me on Saturday at 11am about the farmers' market?", expect: {reminder: market, due: saturday at 11am}}
- {say: "tomorrow 7:45am: remind me to sign the school form", expect: {reminder: form, due: "tomorrow at 7:45am"}}
- {say: Each Sunday at 8pm I want a reminder to charge the bike lights., expect: {reminder: light, due: every sunday at 8pm}}
- {say: Buzz me in three hours so that I start the dough., expect: {reminder: dough, due: in 3 hours}}
- {say: Set a reminder for 14 September to service the boiler., expect: {reminder: boiler, due: 14 september}}
- {say: "Is any reminder still pending?", expect: {calls: list_reminders}}
- {say: "Warn me on Thursday if the solicitor still has not replied.", expect: {calls: expect}}
