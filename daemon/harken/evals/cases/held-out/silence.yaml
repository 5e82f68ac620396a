# Model-labelled cases, about an invented owner.
- {say: "Evening, Harken.", expect: {never: "*"}}
- {say: "Who wrote Pride and Prejudice?", expect: {never: "*", says: Austen}}
- {say: "Perfect, cheers", expect: {never: "*"}}
- {name: a passing build is not told, task: Tell me only when the build is broken., file: ~/Documents/ci.log, files: {~/Documents/ci.log: "Build 812 passed. 340 tests, no failures."}, expect: {silent: true}}
- {name: a low balance is told, task: Let me know if the balance is below 200 euros., mail: {subject: Your balance, text: Your current account stands at 64 euros.}, expect: {tells: "64"}}
