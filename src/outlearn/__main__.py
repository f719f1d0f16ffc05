from outlearn.cli.main import main

raise SystemExit(main())
