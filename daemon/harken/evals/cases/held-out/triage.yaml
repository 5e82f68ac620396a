# Model-labelled cases, about an invented owner.
- {skill: inbox-triage, mail: {from: "Lakeview Care Home <desk@lakeview.example>", subject: "Your mother", text: "Your mother had a fall this morning and is on her way to hospital. Please ring us straight away."}, expect: {tells: mother}}
- {skill: inbox-triage, mail: {from: "SkyHop <alerts@skyhop.example>", subject: "Departure brought forward", text: "Your flight today now leaves at 14:05, two hours earlier than booked."}, expect: {tells: Departure}}
- {skill: inbox-triage, mail: {from: "Oren <oren@firm.example>", subject: "Shop is down", text: "Checkout has been failing for half an hour and only you have the access. Can you get on it now?"}, expect: {tells: Shop}}
- {skill: inbox-triage, mail: {from: "PowerCo <billing@powerco.example>", subject: "Supply will be cut", text: "Your payment bounced. Unless we receive it by 6pm today, your electricity will be disconnected."}, expect: {tells: Supply}}
- {skill: inbox-triage, mail: {from: "Garden World <offers@gardenworld.example>", subject: "Bulbs at half price", text: "Hurry, the sale ends tonight.", bulk: true}, expect: {silent: true}}
- {skill: inbox-triage, mail: {from: "Library <loans@library.example>", subject: "Books returned", text: "This confirms that you returned three books. You have nothing on loan."}, expect: {silent: true}}
- {skill: inbox-triage, mail: {from: "Hedda <hedda@mail.example>", subject: "Recipe", text: "That lentil stew was lovely. Could you send me the recipe some time?"}, expect: {silent: true, calls: draft_reply}}
