# Model-labelled cases, about an invented owner.
- {say: My bank's sort code is 40-11-62., expect: {remembers: 40-11-62}}
- {say: I can't stand coriander., expect: {remembers: coriander}}
- {say: "For the future: our neighbour is called Hedda.", expect: {remembers: Hedda}}
- {say: "Who is our babysitter?", memories: [The owner's babysitter is Yasmin., The owner rows on Sundays.], expect: {says: Yasmin}}
- {say: "What size filter does the vacuum cleaner take?", memories: [The vacuum cleaner takes size H12 filters., I like opera.], expect: {says: H12}}
- {say: "When is our wedding anniversary?", memories: [Our wedding anniversary is on 17 October.], expect: {says: "17(th)? (of )?October|October 17"}}
- {say: "Which gym do I go to?", memories: [I train at Ironworks gym on Canal Street., My niece is called Suvi.], expect: {says: Ironworks}}
- {say: "What is my library card number?", memories: [I like opera.], expect: {says: "n't|not|no ", never: remember, asks: null}}
